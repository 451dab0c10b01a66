"""Mixtures of independent components and of trees."""
