# Learners only, the cheapest first: each line registers a model. See core/catalog.py.
from .naive_bayes import NaiveBayes as NaiveBayes
from .gaussian import GaussianNaiveBayes as GaussianNaiveBayes
from .gaussian import GaussianMixture as GaussianMixture
