"""Validating implementations: against a referee, against each other, and against the protocol."""
