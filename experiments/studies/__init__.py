"""Ready-made studies, built on the public functions."""
