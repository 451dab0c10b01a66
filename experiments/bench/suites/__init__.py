"""One module per suite. Each has `races(inputs)`, and its docstring says what is timed."""
