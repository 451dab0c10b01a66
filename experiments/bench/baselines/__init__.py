"""Plain NumPy versions, for what no library does. Each is what a capable user would write."""
