"""samefold study density"""

from pathlib import Path
from typing import Any

import click

from samefold.experiments.cli import options
from samefold.experiments.cli.output import claim_folder, finish


@click.command()
@click.argument("sets", nargs=-1)
@options.models_option
@click.option("--seeds", type=options.COUNT, default=3, show_default=True, help="Runs of each set.")
@options.benchmarks_option
@options.out_option
@options.json_option
@options.resource_options
def command(
    sets: tuple[str, ...],
    models: tuple[str, ...],
    benchmarks: Path | None,
    out: Path | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Rank density estimators on the standard benchmark sets, or on your own files.

    SETS are names of the twenty sets, "all", or files, which get 5 folds. By default the ladder
    from independent columns to a mixture of trees runs on ten of the sets.

    \b
    Examples:
      samefold study density --out density
      samefold study density nltcs votes.csv -m native.chow_liu -m native.latent_class
    """
    from samefold.data.benchmarks import benchmark_names, load_benchmark
    from samefold.experiments.cli.inputs import read_input
    from samefold.experiments.studies.density import DEFAULT_SETS, density_study

    claim_folder(out)
    names = benchmark_names() if sets == ("all",) else sets or DEFAULT_SETS
    datasets = {
        name: read_input(name, {})
        if name not in benchmark_names() and (Path(name).exists() or Path(name).suffix)
        else load_benchmark(name, benchmarks)
        for name in names
    }
    finish(density_study(datasets, list(models) or None, **settings), as_json, out)
