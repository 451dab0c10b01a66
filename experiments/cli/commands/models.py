"""samefold models"""

import click

from samefold.experiments.cli import options
from samefold.experiments.cli.output import finish


@click.command()
@click.argument("names", nargs=-1)
@options.json_option
def command(names: tuple[str, ...], as_json: bool) -> None:
    """List the models, their settings, and whether their libraries are installed.

    \b
    Examples:
      samefold models
      samefold models native.hill_climb
    """
    from samefold.experiments.cli.model_list import ModelList

    finish(ModelList(names), as_json)
