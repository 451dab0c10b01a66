"""Structure scores from their definitions, and searches by exhaustion."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import combinations, permutations
from math import lgamma, log, prod

from samefold.experiments.checks.referee.counting import Graph, Sample

FamilyScore = Callable[[int, tuple[int, ...]], float]


def family_score(
    sample: Sample, score: str, ess: float, child: int, parents: Sequence[int]
) -> float:
    """BIC, AIC, BDeu or K2 in nats, over the declared states."""
    states, configurations = sample.sizes[child], prod(sample.sizes[parent] for parent in parents)
    if score in ("bic", "aic"):
        cost = log(len(sample.rows)) / 2 if score == "bic" else 1.0
        return sample.log_likelihood(child, parents) - cost * configurations * (states - 1)
    prior = 1.0 if score == "k2" else ess / (configurations * states)
    cells, margins = sample.counts((*parents, child)).values(), sample.counts(parents).values()
    return sum(lgamma(count + prior) - lgamma(prior) for count in cells) - sum(
        lgamma(count + states * prior) - lgamma(states * prior) for count in margins
    )


def is_acyclic(graph: Graph) -> bool:
    """Whether nodes can be peeled off parents first."""
    placed: set[int] = set()
    while free := {n for n, own in enumerate(graph) if n not in placed and placed.issuperset(own)}:
        placed |= free
    return len(placed) == len(graph)


def neighbours(graph: Graph) -> Iterator[list[tuple[int, ...]]]:
    """Every acyclic graph that is one added, removed or reversed edge away."""
    for parent, child in permutations(range(len(graph)), 2):
        changed = list(graph)
        changed[child] = tuple(sorted(set(graph[child]) ^ {parent}))
        flipped = list(changed)
        flipped[parent] = tuple(sorted({*graph[parent], child}))
        yield from filter(is_acyclic, [changed, flipped] if parent in graph[child] else [changed])


def best_move_gain(graph: Graph, score: FamilyScore) -> float:
    """The most that one move raises the score; 0 at a local optimum."""
    score = cache(score)
    gains = (
        sum(score(c, new) - score(c, graph[c]) for c, new in enumerate(other) if new != graph[c])
        for other in neighbours(graph)
    )
    return max(0.0, max(gains, default=0.0))


def best_graph_score(columns: int, score: FamilyScore) -> float:
    """The highest score of any graph: over every order, every parent set that it allows."""
    score = cache(score)

    def best_family(child: int, earlier: Sequence[int]) -> float:
        subsets = (
            s for size in range(len(earlier) + 1) for s in combinations(sorted(earlier), size)
        )
        return max(score(child, subset) for subset in subsets)

    return max(
        sum(best_family(child, order[:place]) for place, child in enumerate(order))
        for order in permutations(range(columns))
    )
