"""Score-based search for the graph of a Bayesian network.

A *family* is a column, the child, together with its parents. A graph's score is the sum of its
families' scores, so a move only needs the scores of the families that it changes.

    learners     The public models of categorical columns.
    climbing     Hill climbing and tabu search, which change one edge at a time.
    ordering     The moves of order search, which change one column's place in an order.
    exact        Dynamic programming over subsets of columns.
    cache        Keeps the scores of a family and of all families one parent away.
    neighbours   Computes those for a categorical column.
    regressions  Computes those for a real column: BIC, AIC and BGe.
    cells        Counts the rows for `neighbours`.
    scores       The formulas of BIC, AIC, BDeu and K2 for tables.
    graph        The graph under edit, and the user's constraints on it.
"""
