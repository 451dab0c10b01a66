"""samefold study scents"""

from pathlib import Path
from typing import Any

import click

from samefold.experiments.cli import options
from samefold.experiments.cli.output import claim_folder, finish

_NAMES = options.ListOf(click.STRING)


@click.command()
@click.argument("file", required=False)
@click.option("--pair", type=_NAMES, metavar="A,B", help="The two items of Bayes' theorem.")
@click.option("--given", metavar="ITEM", help="The further item that the second table is given.")
@click.option("--rating", metavar="COLUMN", help="A number to predict from the items.")
@click.option("--groups", metavar="COLUMN", help="Rows with one value here stay in one fold.")
@click.option(
    "--have", type=_NAMES, default=[], metavar="ITEMS", help="A recommendation has these."
)
@click.option("--avoid", type=_NAMES, default=[], metavar="ITEMS", help="It has none of these.")
@click.option(
    "--like",
    multiple=True,
    metavar="ITEM=P",
    help="A soft prior: how likely you are to want the item. 0.5 is indifferent.",
)
@click.option("--folds", type=int, default=5, show_default=True)
@options.seed_option
@options.out_option
@options.json_option
@options.item_options
@options.layout_options
def command(
    file: str | None, like: tuple[str, ...], out: Path | None, as_json: bool, **settings: Any
) -> None:
    """Study which accords go together, in perfumes or in any item sets.

    Without FILE it runs on a generated example. Unless told, it finds the item columns, the
    rating and the column that marks repeats, and says what it found. --top is 12 by default.

    \b
    Examples:
      samefold study scents perfumes.csv --pair animalic,floral --have woody --out scents
      samefold study scents baskets.csv
    """
    from samefold.errors import InputError
    from samefold.experiments.cli.inputs import take_reading_options
    from samefold.experiments.studies.scents.example import example_sets
    from samefold.experiments.studies.scents.inputs import find_sets
    from samefold.experiments.studies.scents.recommend import Preferences
    from samefold.experiments.studies.scents.study import scents_study

    try:
        likes = {text.rpartition("=")[0]: float(text.rpartition("=")[2]) for text in like}
    except ValueError:
        raise InputError(
            f"--like takes ITEM=P, such as woody=0.8; got {', '.join(like)}."
        ) from None
    wishes = Preferences(tuple(settings.pop("have")), tuple(settings.pop("avoid")), likes)
    top, reading = settings.pop("top") or 12, take_reading_options(settings)
    claim_folder(out)
    sets = find_sets(file, **reading) if file else example_sets(settings["seed"])
    finish(scents_study(sets, top=top, preferences=wishes, **settings), as_json, out)
