"""samefold tune"""

from pathlib import Path
from typing import Any

import click

from samefold.experiments.cli import options
from samefold.experiments.cli.output import claim_folder, finish


@click.command()
@click.argument("file")
@click.option("-m", "--model", required=True, metavar="SPEC", help="The model and fixed settings.")
@click.option(
    "--space",
    multiple=True,
    metavar="NAME=RANGE",
    help="LOW:HIGH, LOW:HIGH:log or A|B|C; whole ends mean whole values. [default: usual ranges]",
)
@click.option("--method", type=click.Choice(["bayes", "random", "grid"]), default="bayes")
@click.option("--budget", type=options.COUNT, help="Most trials. [default: 30, or the whole grid]")
@click.option(
    "--min-gain", type=float, default=1e-4, show_default=True, help="Stop below this gain."
)
@click.option("--valid", metavar="FILE", help="Validation rows, instead of inner folds.")
@options.seed_option
@options.out_option
@options.json_option
@options.table_options
def command(
    file: str,
    space: tuple[str, ...],
    valid: str | None,
    out: Path | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Choose a model's settings by Bayesian optimisation, random search or a grid.

    \b
    Examples:
      samefold tune votes.csv -m native.tree_mixture --out tuning
      samefold tune votes.csv -m native.hill_climb --space alpha=0.01:10:log --space 'score=bic|aic'
    """
    from samefold.experiments.cli.inputs import read_input, take_reading_options
    from samefold.experiments.tuning.search import tune

    ranges = dict(map(_parse_range, space)) or None
    data = read_input(file, take_reading_options(settings), test=valid)
    train, held_out = (data, None) if valid is None else (data.train, data.test)
    claim_folder(out, train.fingerprint())
    finish(tune(train, space=ranges, valid=held_out, **settings), as_json, out)


def _parse_range(text: str) -> tuple[str, Any]:
    from samefold.errors import InputError
    from samefold.models.spec import parse_value
    from samefold.selection.space import Range
    from samefold.selection.strategies import Grid

    name, _, written = text.partition("=")
    if isinstance(grid := parse_value(written), Grid):
        return name, grid
    ends = list(map(parse_value, written.removesuffix(":log").split(":")))
    if len(ends) != 2 or not all(isinstance(end, int | float) for end in ends):
        raise InputError(
            f"--space takes NAME=LOW:HIGH, NAME=LOW:HIGH:log or NAME=A|B; got {text!r}."
        )
    return name, Range(ends[0], ends[1], written.endswith(":log"))
