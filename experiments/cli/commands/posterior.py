"""samefold posterior"""

from pathlib import Path
from typing import Any

import click

from samefold.experiments.cli import options
from samefold.experiments.cli.output import claim_folder, finish


@click.command()
@click.argument("file")
@click.option(
    "-k",
    "ks",
    type=options.ListOf(options.COUNT),
    default="2,3,4",
    show_default=True,
    help="Numbers of classes, with commas.",
)
@click.option(
    "-m",
    "--model",
    default="native.bayesian_mixture",
    show_default=True,
    help="The sampler and its settings, such as pymc.mixture:draws=2000.",
)
@click.option("--folds", type=int, default=5, show_default=True, help="For the held-out score.")
@options.seed_option
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    help="A folder for the netCDF files, figures and report. [default: FILE's name + -posterior]",
)
@options.json_option
@options.table_options
def command(file: str, out: Path | None, as_json: bool, **settings: Any) -> None:
    """Sample latent-class posteriors, diagnose them, compare k, and save them for ArviZ.

    \b
    Example:
      samefold posterior votes.csv -k 2,3,4,5 --out votes-posterior
    """
    from samefold.backends import require
    from samefold.experiments.cli.inputs import read_input, take_reading_options
    from samefold.experiments.posterior.study import posterior_study

    require("arviz")
    data = read_input(file, take_reading_options(settings))
    out = out or Path(f"{'input' if file == '-' else Path(file).name.split('.')[0]}-posterior")
    claim_folder(out, data.fingerprint())
    finish(posterior_study(data, **settings), as_json, out)
