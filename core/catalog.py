"""The built-in models, cheapest first. A line here is all the registration that one needs."""

MODELS = {
    "native.independent": "samefold.native.learners.independent:Independent",
    "native.markov_chain": "samefold.native.learners.markov_chain:MarkovChain",
    "native.chow_liu": "samefold.native.learners.chow_liu:ChowLiu",
    "native.hill_climb": "samefold.native.search.hill_climb:HillClimb",
    "pyagrum.hill_climb": "samefold.adapters.pyagrum.searches:HillClimb",
    "pyagrum.tabu": "samefold.adapters.pyagrum.searches:Tabu",
    "pyagrum.miic": "samefold.adapters.pyagrum.searches:Miic",
    "pomegranate.chow_liu": "samefold.adapters.pomegranate.networks:ChowLiu",
    "pomegranate.exact": "samefold.adapters.pomegranate.networks:Exact",
    "pomegranate.markov_chain": "samefold.adapters.pomegranate.markov_chain:MarkovChain",
    "pgmpy.chow_liu": "samefold.adapters.pgmpy.trees:ChowLiu",
    "pgmpy.tan": "samefold.adapters.pgmpy.trees:Tan",
    "pgmpy.hill_climb": "samefold.adapters.pgmpy.hill_climb:HillClimb",
    "pymc.mixture": "samefold.adapters.pymc.mixture:Mixture",
}

DEFAULT_MODELS = (
    "native.independent",
    "native.markov_chain",
    "native.chow_liu",
    "native.hill_climb",
    "pyagrum.hill_climb",
    "pomegranate.markov_chain",
    "pgmpy.chow_liu",
    "pgmpy.hill_climb",
    "pymc.mixture",
)
"""What a comparison runs when it is given no models."""

DEFAULT_TARGET_MODELS = ("native.naive_bayes", "native.tan", "sklearn.naive_bayes")
"""What it adds when it is given one target column."""

DEFAULT_SEQUENCE_MODELS = ("native.markov_chain", "pomegranate.markov_chain")

LIBRARY_TWINS = {"pymc.mixture": "native.bayesian_mixture"}
"""Library models whose native twin has another name."""
