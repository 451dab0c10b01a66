"""Measures of a fitted model on held-out rows, beyond its likelihood."""
