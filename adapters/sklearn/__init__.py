"""Models backed by scikit-learn, and the wrapper that lends it ours."""
