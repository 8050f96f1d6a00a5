"""From a data flag's value to a listing of images: one module for each form, and what they share."""
