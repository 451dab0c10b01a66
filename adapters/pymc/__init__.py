"""Models backed by PyMC."""
