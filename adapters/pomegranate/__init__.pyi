# Learners only, the cheapest first: each line registers a model. See core/catalog.py.
from .models import ChowLiu as ChowLiu
from .models import LatentClass as LatentClass
from .models import Exact as Exact
from .models import MarkovChain as MarkovChain
from .gaussian import GaussianMixture as GaussianMixture
