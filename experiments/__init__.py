"""Comparisons, cross-checks, studies, benchmarks and the command line."""
