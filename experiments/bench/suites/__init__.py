"""One module per suite. Its `races(inputs)` lists them, and sets none up."""
