"""Networks in which each column is a softmax regression on the columns before it."""
