"""Exact inference in networks, batched over rows."""
