"""One module per study of `samefold study`, each with a `command`."""
