"""What a model is made of, and how one is found by name."""
