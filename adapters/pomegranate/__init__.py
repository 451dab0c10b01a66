"""Models backed by pomegranate."""
