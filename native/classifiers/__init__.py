"""Bayes classifiers: joint distributions that single out a class column."""
