"""Learners of densities over real columns, with categorical ones beside them.

kernels     Scores and sums of many rows under several normals.
blanks      The same for rows that lack some numbers.
cholesky    Factors of covariances, which both need.
rows        The training rows, and what is doubtful about their columns.
mixture     Gaussian mixtures, on the shared EM loop.
networks    Conditional linear Gaussian networks on the shared searches, and naive Bayes.
imputation  Random draws for blank cells, which the searches need.
transforms  Monotone curves that bring each column closer to a normal.
ensembles   The averages of mixtures that `Auto` stacks.
"""
