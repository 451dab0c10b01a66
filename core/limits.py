"""Size limits. Past them samefold refuses before it allocates."""

from samefold.errors import LimitError

MAX_COLUMNS = 5_000
MAX_STATES = 10_000
MAX_TABLE_CELLS = 2**25


def require_cells(cells: int, remedy: str) -> None:
    """Refuse a model whose probability tables would hold more than `MAX_TABLE_CELLS` in all."""
    if cells > MAX_TABLE_CELLS:
        size = f"{cells:,}" if cells < 10**15 else f"about 10^{len(str(cells)) - 1}"
        raise LimitError(
            f"The model's tables would hold {size} cells; the limit is {MAX_TABLE_CELLS:,}. "
            f"{remedy}"
        )
