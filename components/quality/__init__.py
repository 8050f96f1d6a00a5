"""Figures from stored predictions, in NumPy."""
