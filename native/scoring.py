"""`network_score`: the structure score of a given graph, as the searches compute it."""

from typing import Any

from samefold.data.dataset import Data, as_dataset
from samefold.data.matching import encode
from samefold.distributions.gaussian_network import FittedGaussianNetwork
from samefold.models.graphs import Graph, GraphLike, graph_of, named_network, real_nodes
from samefold.native.gaussian.networks import GaussianNetwork
from samefold.native.search.learners import family_scorer
from samefold.settings import GaussianScore, ScoreName


def network_score(
    model: GraphLike,
    data: Data,
    score: ScoreName | GaussianScore = "bic",
    ess: float = 10.0,
    *,
    gaussian: bool = False,
) -> float:
    """The structure score of a network's graph on some rows. Its tables play no part.

    Args:
        model: A network, a fitted model that is one, or any graph that `wrap` takes. A graph with
            no tables covers every column of the data.
        data: Rows with every one of the network's columns observed.
        score: "bic", "aic", "bdeu" or "k2". BIC and AIC are the maximum log-likelihood less
            ln(rows) / 2 or 1 for each free parameter. BDeu and K2 are log marginal likelihoods.
            A Gaussian network takes "bic", "aic" or "bge".
        ess: The equivalent sample size of "bdeu".
        gaussian: Score the graph as a Gaussian network, rather than by its real columns' bins. A
            fitted Gaussian network, and "bge", need no such word.

    Returns:
        The score in nats, for all the rows together. Higher is better.

    Example:
        >>> import samefold as sf
        >>> import pandas as pd
        >>> frame = pd.DataFrame({"a": [0, 1] * 50, "b": [0, 1] * 50})
        >>> tree = sf.native.ChowLiu().fit(frame)
        >>> round(sf.network_score(tree, frame, "aic"), 2)  # 100 ln(1/2), less 3 parameters
        -72.31

    References:
        Cooper and Herskovits (1992). A Bayesian method for the induction of probabilistic networks
        from data.

        Heckerman, Geiger and Chickering (1995). Learning Bayesian networks: the combination of
        knowledge and statistical data.
    """
    if isinstance(model, FittedGaussianNetwork):
        data = encode(data, model.schema)
    network = graph_of(model)
    if gaussian or score == "bge" or real_nodes(network):
        rows = as_dataset(data)
        for node in network.nodes:
            rows.schema.position(node)
        settings: dict[str, Any] = {"score": score, "ess": ess, "required": network.edges}
        return GaussianNetwork(**settings).required_score(rows)
    if isinstance(network, Graph):
        data = as_dataset(data)
        network = named_network(data.schema, network)
    scorer = family_scorer(encode(data, network.schema), score, ess)
    return sum(scorer(child, parents) for child, parents in enumerate(network.parents))
