# Learners only, the cheapest first: each line registers a model. See core/catalog.py.
from .models import ChowLiu as ChowLiu
from .models import Tan as Tan
from .models import HillClimb as HillClimb
from .gaussian import GaussianNetwork as GaussianNetwork
