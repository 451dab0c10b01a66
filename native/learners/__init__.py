"""Networks whose graph is fixed or is a tree."""
