"""Bayesian optimisation through BoTorch."""
