"""The cross-checks, by topic. Each module lists its own in `QUANTITIES`."""
