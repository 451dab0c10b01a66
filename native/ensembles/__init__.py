"""Mixtures of whole models."""
