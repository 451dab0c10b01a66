"""samefold study"""

import click

from samefold.experiments.cli.main import PackageGroup


@click.group(cls=PackageGroup, package="samefold.experiments.cli.studies")
def command() -> None:
    """Run a ready-made study.

    \b
    Example:
      samefold study iris
    """
