"""Slow, plainly right answers in pure Python, which share no code with any learner.

Rows are tuples of codes, `sizes` holds each column's number of states, and a graph is each
column's tuple of parents.
"""
