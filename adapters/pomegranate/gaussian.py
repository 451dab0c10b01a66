"""pomegranate's mixture of Normals, in double precision and with the ridge that it lacks."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from samefold.adapters.gaussian_mixture import (
    LibraryGaussianMixture,
    LibraryMixture,
    Parameters,
    Run,
)
from samefold.data.schema import Floats, Ints
from samefold.settings import Covariance

_PSEUDO_ROW_SHARE = 1e-9
"""The weight of a row that makes the ridge, as a share of a component's. It moves nothing else."""


def mixture_of(
    parameters: Parameters, dtype: type = np.float64, component: Any = None, **options: Any
) -> Any:
    """A GeneralMixtureModel with these parameters. `component` is a subclass of Normal."""
    import torch
    from pomegranate.distributions import Normal
    from pomegranate.gmm import GeneralMixtureModel

    weights, means, covariances = (torch.from_numpy(part.astype(dtype)) for part in parameters)
    kind = "diag" if covariances.ndim == 2 else "full"
    normals = [
        (component or Normal)(mean, covariance, kind, check_data=False).to(means.dtype)
        for mean, covariance in zip(means, covariances, strict=True)
    ]
    return GeneralMixtureModel(normals, weights, check_data=False, **options).to(means.dtype)


def parameters_of(mixture: Any) -> Parameters:
    """A GeneralMixtureModel's weights, means and covariances."""
    weights = np.array(mixture.priors.tolist())
    means = np.array([normal.means.tolist() for normal in mixture.distributions])
    covariances = np.array([normal.covs.tolist() for normal in mixture.distributions])
    return Parameters(weights / weights.sum(), means, covariances)


class PomegranateMixture(LibraryMixture):
    """A mixture whose complete rows pomegranate scores."""

    @staticmethod
    def library_scores(parameters: Parameters, rows: Floats) -> Floats:
        import torch

        return mixture_of(parameters).log_probability(torch.from_numpy(rows)).numpy()


@dataclass(frozen=True, kw_only=True)
class GaussianMixture(LibraryGaussianMixture):
    """pomegranate's GeneralMixtureModel of Normals, by maximum likelihood from k-means starts.

    `fit` returns a `FittedGaussianMixture`. Categorical columns get independent tables beside it,
    and blanks in real columns are declined.

    Args:
        k: Number of components; none chooses it on validation rows.
        covariance: full or diagonal, as pomegranate has no tied one; none is full if `k` is given,
            and is otherwise chosen.
        alpha: Pseudo-count per state of a categorical column.
        restarts: Number of starts, of which the best is kept; none takes 5.
        max_iter: Most EM steps; none allows 3,000.
        tol: EM stops when a step gains under this many nats per row; 0 takes `max_iter` steps.

    Example:
        >>> import samefold as sf
        >>> import numpy as np
        >>> import pandas as pd
        >>> centres = np.repeat([0.0, 10.0], [300, 100])
        >>> frame = pd.DataFrame({"x": np.random.default_rng(0).normal(centres)})
        >>> fitted = sf.adapters.pomegranate.GaussianMixture(k=2).fit(frame)
        >>> sorted(fitted.weights.round(2).tolist())
        [0.25, 0.75]
    """

    extra: ClassVar[str] = "pomegranate"
    modules: ClassVar[tuple[str, ...]] = ("pomegranate.gmm", "pomegranate.kmeans")
    library: ClassVar[str] = "pomegranate"
    covariances: ClassVar[tuple[Covariance, ...]] = ("full", "diagonal")
    fit_type: ClassVar[type[LibraryMixture]] = PomegranateMixture

    def _clusters(self, rows: Floats, k: int, seed: int) -> Ints:
        import torch
        from pomegranate.kmeans import KMeans

        # Its own random centres can be copies of one row, which leaves a cluster empty.
        distinct = np.unique(rows, axis=0)
        centres = np.random.default_rng(seed).choice(distinct, k, replace=False)
        search = KMeans(centroids=torch.from_numpy(centres).float())
        return search.fit_predict(torch.from_numpy(rows).float()).numpy()

    def _em(
        self, rows: Floats, start: Parameters, ridge: float, steps: int, tol: float
    ) -> Run | None:
        import torch
        from pomegranate.distributions import Normal

        taken = 0
        axes = torch.eye(rows.shape[1], dtype=torch.float64)
        offsets = torch.vstack([axes, -axes]) * (ridge / 2 / _PSEUDO_ROW_SHARE) ** 0.5

        class Ridged(Normal):
            """`min_cov` is never used, so light rows on both sides of the mean add the ridge."""

            def summarize(self, X: Any, sample_weight: Any) -> None:
                super().summarize(X, sample_weight)
                if ridge:
                    totals = sample_weight.sum(dim=0)
                    mean = (sample_weight * X).sum(dim=0) / totals
                    weights = (_PSEUDO_ROW_SHARE * totals).expand_as(offsets)
                    super().summarize(mean + offsets, weights)

            def from_summaries(self) -> None:
                nonlocal taken
                taken += 1  # pomegranate does not report its number of steps.
                super().from_summaries()
                # It would go on to its last step, with NaN or with stale terms.
                if not self.covs.sum() > 0:
                    raise ValueError("A component is lost.")

        try:
            mixture = mixture_of(start, component=Ridged, max_iter=steps)
            mixture.tol = tol * len(rows) if tol else -np.inf
            mixture.fit(torch.from_numpy(rows))
        except (ValueError, RuntimeError):  # torch's LinAlgError is the latter.
            return None
        return Run(parameters_of(mixture), ran_out=taken >= steps * len(start.weights))
