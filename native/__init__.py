"""Learners and inference written from scratch on NumPy and Numba."""
