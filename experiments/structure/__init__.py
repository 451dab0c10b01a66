"""Judging learned graphs: against the true one, or by how stable they are."""
