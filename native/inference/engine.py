"""Exact inference over a product of tables, for many rows at once."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from samefold.data.schema import Codes, Floats, Ints
from samefold.native.counting.families import flat_tables
from samefold.native.inference.passes import Buffers, collect, decode, distribute
from samefold.native.inference.plan import bucket_products, build_plan, table_sums
from samefold.networks.network import Network
from samefold.networks.triangulation import Scopes, family_scopes
from samefold.parallel import over_ranges

_MOST_LANES = 128
_CELLS_PER_BLOCK = 2**21
_SUM = np.empty(0, dtype=np.int64)

AfterCollect = Callable[[Buffers, Codes, int], object]


class Engine:
    """Answers for rows of codes with shape (columns, rows), where -1 is unobserved."""

    def __init__(self, sizes: Sequence[int], scopes: Scopes, tables: Sequence[Floats]) -> None:
        self._plan = build_plan(sizes, scopes)
        self._first_cell = np.cumsum([0, *(prod(sizes[m] for m in scope) for scope in scopes)])
        self.set_tables(flat_tables(tables))

    @classmethod
    def of(cls, network: Network) -> "Engine":
        """The engine of a whole network."""
        sizes = network.schema.cardinalities.tolist()
        return cls(sizes, family_scopes(network.parents), network.tables)

    def set_tables(self, cells: Floats) -> None:
        """Replace the tables by others of the same shapes, given end to end."""
        self._products = bucket_products(self._plan, cells, self._first_cell)

    def log_evidence(self, columns: Codes) -> Floats:
        """The log-probability in nats of each row's observed cells, shape (rows,)."""
        return self._run(columns, None)

    def posteriors(self, columns: Codes) -> tuple[Floats, Floats]:
        """P(state | observed cells) with shape (all states, rows), and `log_evidence`."""
        out = np.zeros((self._plan.first_state[-1], columns.shape[1]))
        return out, self._run(
            columns,
            lambda buffers, rows, at: distribute(self._plan, rows.shape[1], buffers, at, out),
        )

    def expected_counts(self, columns: Codes, weights: Floats) -> tuple[Floats, Floats]:
        """Every table cell's expected count over weighted rows, end to end, and `log_evidence`."""
        totals = np.zeros(len(self._products))

        def add(buffers: Buffers, rows: Codes, at: int) -> None:
            lanes = rows.shape[1]
            distribute(self._plan, lanes, buffers, 0, np.zeros((self._plan.first_state[-1], lanes)))
            totals[:] += buffers.cells[:, :lanes] @ weights[at : at + lanes]

        log_evidence = self._run(columns, add, threaded=False)
        return table_sums(self._plan, totals, self._first_cell), log_evidence

    def most_probable(self, columns: Codes, barred: Ints) -> Codes:
        """Each row's best completion. `barred` is a state per column not to take, or -1."""
        return self._complete(columns, lambda rows: np.empty((0, 0)), barred, threaded=True)

    def draw_rest(self, columns: Codes, rng: np.random.Generator) -> Codes:
        """Each row completed at random."""
        return self._complete(columns, lambda rows: rng.random(rows.shape), _SUM, threaded=False)

    def _complete(
        self, columns: Codes, uniforms: Callable[[Codes], Floats], barred: Ints, *, threaded: bool
    ) -> Codes:
        out = np.empty_like(columns)

        def fill(buffers: Buffers, rows: Codes, at: int) -> None:
            decode(self._plan, buffers, uniforms(rows), rows)
            out[:, at : at + rows.shape[1]] = rows

        self._run(columns, fill, barred=barred, threaded=threaded)
        return out

    def _run(
        self,
        columns: Codes,
        then: AfterCollect | None,
        *,
        barred: Ints = _SUM,
        threaded: bool = True,
    ) -> Floats:
        plan, out = self._plan, np.empty(columns.shape[1])
        lanes = max(1, min(_MOST_LANES, _CELLS_PER_BLOCK // len(self._products), len(out)))

        def run_rows(start: int, stop: int) -> None:
            heights = len(self._products), plan.first_message[-1], 1
            buffers = Buffers(*(np.empty((height, lanes)) for height in heights))
            for at in range(start, stop, lanes):
                rows = columns[:, at : min(at + lanes, stop)].copy()
                collect(plan, self._products, rows, barred, buffers, out[at:])
                if then is not None:
                    then(buffers, rows, at)

        over_ranges(run_rows, len(out), work=threaded * len(out) * len(self._products))
        return out
