"""Score-based search for the graph of a Bayesian network."""
