"""Which accords go together, for perfumes or any item sets."""
