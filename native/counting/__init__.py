"""Counts over bit-packed state indicators."""
