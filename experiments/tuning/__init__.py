"""Tuning any model's settings."""
