"""Running models on identical folds, and ranking them."""
