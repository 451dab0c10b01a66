"""Metrics of one predicted cell. Each module's `measure` becomes a column under the module's name.

`measure(predicted, truth)` takes probabilities of shape (cells, states) and true codes of shape
(cells,), and gives one value per cell.
"""
