"""What fitted models share: labelled answers over array methods."""
