"""samefold study iris"""

from pathlib import Path

import click

from samefold.experiments.cli import options
from samefold.experiments.cli.output import claim_folder, finish


@click.command()
@click.argument("file", required=False)
@click.option(
    "--flower",
    type=options.ListOf(click.FLOAT),
    default="6.9,3.0,4.9,1.5",
    show_default=True,
    help="Sepal length and width, then petal length and width, in centimetres.",
)
@options.out_option
@options.json_option
def command(file: str | None, flower: list[float], out: Path | None, as_json: bool) -> None:
    """Classify an iris by Bayes' theorem, and ask three what-ifs.

    FILE has four measurements and then the species. By default it is scikit-learn's copy of
    Fisher's data.

    \b
    Example:
      samefold study iris --flower 5.1,3.5,1.4,0.2
    """
    from samefold.experiments.studies.iris import iris_study

    claim_folder(out)
    finish(iris_study(file, flower), as_json, out)
