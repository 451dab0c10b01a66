"""Posterior draws: their alignment, diagnostics and ArviZ form. Every sampler shares them."""
