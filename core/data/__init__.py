"""Schemas, datasets and the conversion of raw values to codes."""
