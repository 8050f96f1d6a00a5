"""Soft labels for the target: a committee's vote, corrected by the user's labels. NumPy only."""
