"""Choosing any model's settings on rows that it did not train on."""
