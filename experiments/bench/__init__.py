"""Timing each feature beside its peer, in one run."""
