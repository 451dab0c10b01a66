"""Models backed by other libraries. Each library is imported only when a model is fitted."""
