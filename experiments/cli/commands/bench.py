"""samefold bench"""

from pathlib import Path

import click

from samefold.experiments.cli import options
from samefold.experiments.cli.output import claim_folder, finish


@click.command()
@click.argument("suites", nargs=-1)
@click.option(
    "--data",
    type=click.Path(path_type=Path, exists=True, file_okay=False),
    help="A folder searched for the benchmark sets, networks, mushrooms.csv and msnbc.seq.gz.",
)
@click.option("--only", default="", metavar="TEXT", help="Only races whose title has this text.")
@options.out_option
@options.json_option
def command(
    suites: tuple[str, ...], data: Path | None, only: str, out: Path | None, as_json: bool
) -> None:
    """Time each feature beside its peer, and check that both give the same answer.

    SUITES are commands, inference, mixtures, networks, overheads, posterior, reading, search,
    sequences and tables; by default all run. Without --data, the benchmark sets are downloaded,
    and races on other public files are skipped.

    \b
    Example:
      samefold bench search --only hill_climb
    """
    from samefold.experiments.bench.runner import run_suites

    claim_folder(out)
    finish(run_suites(suites, data, only), as_json, out)
