"""The subcommands that work on a user's data and models.

`samefold --help` must not load NumPy or pandas. So the library is reached through the lazy names of
`samefold`, or else imported inside the command that needs it.
"""

import os
import sys
import warnings
from pathlib import Path
from typing import Any

import click

import samefold as sf
from samefold.errors import InputError
from samefold.experiments.cli import options
from samefold.experiments.cli.inputs import parse_range, read_input, take_reading_options
from samefold.experiments.cli.options import apply_config
from samefold.experiments.cli.output import claim_folder, command_line, finish, print_json, say

COMMANDS = click.Group()
"""Collects the subcommands below for `main.program`."""


@COMMANDS.command("compare")
@click.argument("file")
@options.models_option
@click.option("--folds", type=int, help="The number of folds. [default: 5]")
@click.option("--fold-column", metavar="COLUMN", help="Your own folds: one per value.")
@click.option("--repeats", type=int, default=1, help="How many times to shuffle and fold.")
@click.option("--stratify", metavar="COLUMN", help="Keep this column's shares in each fold.")
@click.option("--groups", metavar="COLUMN", help="Keep rows with one value in one fold.")
@click.option("--time", metavar="COLUMN", help="Predict later rows from earlier ones.")
@click.option("--in-order", is_flag=True, help="The same, by the order of the rows.")
@click.option("--test", metavar="FILE", help="Held-out rows, instead of folds.")
@click.option("--valid", metavar="FILE", help="Validation rows, on which models choose settings.")
@click.option("--refit", is_flag=True, help="Train on the training and validation rows together.")
@click.option("--target", multiple=True, metavar="COLUMN", help="Also predict a column, or all.")
@click.option("--stack", is_flag=True, help="Add the stacked ensemble of the models as a row.")
@options.seed_option
@click.option(
    "--seeds", type=options.COUNT, help="With --test, fits per random learner. [default: 5]"
)
@options.out_option("Store each fit and the report; resume from it.")
@click.option(
    "--config",
    type=click.Path(path_type=Path),
    is_eager=True,
    expose_value=False,
    callback=apply_config,
    help="A TOML file that holds FILE and any of these options.",
)
@options.json_option
@options.resource_options
@options.input_options
def compare_command(
    file: str,
    models: tuple[str, ...],
    test: str | None,
    valid: str | None,
    target: tuple[str, ...],
    fold_column: str | None,
    in_order: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Rank models by held-out log-likelihood on identical folds.

    FILE is a table, item sets or sequences; - reads standard input. Without -m, a set of models
    from every backend runs. -m LABEL=SPEC names a model's row.

    \b
    Examples:
      samefold compare votes.csv
      samefold compare votes.csv -m native.chow_liu -m pgmpy.hill_climb:score=bdeu --out run
      samefold compare train.csv --valid valid.csv --test test.csv -m 'native.latent_class:k=2|4|8'
    """
    from samefold.experiments.harness.entries import make_entries

    if fold_column is not None and settings["folds"] is not None:
        raise InputError("Give --folds or --fold-column, but not both.")
    if in_order and settings["time"] is not None:
        raise InputError("Give --time or --in-order, but not both.")
    settings["folds"] = settings["folds"] if fold_column is None else fold_column
    settings["time"] = True if in_order else settings["time"]
    built = {entry.label: entry.model for entry in make_entries(models)} if models else None
    folding = [settings[option] for option in ("groups", "time", "folds")]
    unmodelled = [column for column in folding if isinstance(column, str)]
    data = read_input(file, take_reading_options(settings), test, valid, unmodelled)
    if settings["groups"] is not None:
        say(f"Rows are grouped by {settings['groups']!r}, which is not modelled.")
    targets = target[0] if len(target) == 1 else target or None
    result = sf.compare(
        data, built, target=targets, command=command_line(), progress=True, **settings
    )
    if settings["out"]:
        say(f"Wrote {settings['out'] / 'report.html'}")
    finish(result, as_json)


@COMMANDS.command("check")
@click.argument("file", required=False)
@options.models_option
@click.option("--against", metavar="SPEC", help="A trusted model that -m should match.")
@click.option("--library", "libraries", multiple=True, help="Check only this library. Repeatable.")
@click.option("--quantity", "quantities", multiple=True, help="Check only this. Repeatable.")
@options.seed_option
@options.out_option(
    "A folder for the report, and a script for each disagreement. Scripts hold FILE's rows."
)
@options.json_option
@options.input_options
def check_command(
    file: str | None,
    models: tuple[str, ...],
    against: str | None,
    libraries: tuple[str, ...],
    quantities: tuple[str, ...],
    seed: int,
    out: Path | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Validate implementations against brute force.

    Without -m, native code and each library are compared with a referee, on FILE or on generated
    tables; the status is 1 only if native code is wrong. With -m, those models take the
    conformance suite; FILE is then for --against, and for a model that needs its own columns.

    \b
    Examples:
      samefold check votes.csv
      samefold check -m my_module:MyChain --against native.markov_chain
    """

    if (against and not models) or (models and (libraries or quantities)):
        raise InputError("--against goes with -m; --library and --quantity go without it.")
    data = read_input(file, take_reading_options(reading)) if file else None
    if isinstance(data, sf.Sequences) and not models:
        raise InputError("The libraries are checked on tables; sequences go with -m.")
    claim_folder(out)
    if models:
        finish(sf.check_model(models, against=against, data=data, seed=seed), as_json, out)
        return
    result = sf.check(data, libraries=libraries or None, quantities=quantities or None, seed=seed)
    if out is None and result.disagreements:
        say("Add --out FOLDER to get a script that reproduces each disagreement.")
    finish(result, as_json, out)


@COMMANDS.command("fit")
@click.argument("file")
@click.option("-m", "--model", "spec", default="native.order_search", show_default=True)
@click.option(
    "-o",
    "--out",
    type=click.Path(path_type=Path, dir_okay=False),
    required=True,
    help="The model file. A network can also be written as .bif, .bifxml, .net, .xdsl, .dsc, "
    ".uai or .dot.",
)
@click.option("--target", metavar="COLUMN", help="A classifier's class column.")
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
@options.seed_option
@options.json_option
@options.input_options
def fit_command(
    file: str,
    spec: str,
    out: Path,
    target: str | None,
    force: bool,
    seed: int,
    as_json: bool,
    **reading: Any,
) -> None:
    """Fit one model to all the rows of a file, and save it for `samefold query`.

    \b
    Examples:
      samefold fit votes.csv -m native.tree_mixture -o votes.model
      samefold fit votes.csv -m native.hill_climb -o votes.bif
    """
    from samefold.models.graphs import over_shared_nodes
    from samefold.models.learner import fit_with, with_target
    from samefold.models.registry import format_settings, label_of
    from samefold.networks.writing import WRITERS, network_suffix
    from samefold.protocol import (
        HasTarget,
        network_of,
        optional_network,
        selection_of,
        warnings_of,
        with_wrapped,
    )
    from samefold.saving import require_model_file_name

    if _is_input(out, file):
        raise InputError(f"{out} is the input file. Give the model another name.")
    if out.exists() and not force:
        raise InputError(f"{out} exists. Add --force to replace it.")
    is_network_file = network_suffix(out) in WRITERS
    if not is_network_file:
        require_model_file_name(out)
    if not out.parent.is_dir():
        raise InputError(f"There is no folder {out.parent}.")
    learner, data = sf.model(spec), read_input(file, take_reading_options(reading))
    if target is not None:
        learner = with_target(learner, data.schema[target].name)
        classifier = with_wrapped(learner)[-1]
        if not (isinstance(classifier, HasTarget) and classifier.target == target):
            raise InputError(f"--target is for a classifier that names none, which {spec} is not.")
    fitted = fit_with(learner, data, None, seed)
    if isinstance(fitted, sf.FittedGaussianNetwork) and network_suffix(out) == ".dot":
        over_shared_nodes(fitted)[0].save(out)
    elif is_network_file:
        if optional_network(fitted) is None:
            reason = "is no network"
            if isinstance(fitted, sf.DensityDistribution):
                reason = "gives a density, which a network file cannot hold"
            raise InputError(f"{spec} {reason}. Use a name such as {out.stem}.model.")
        with warnings.catch_warnings(record=True, action="always") as losses:
            network_of(fitted).save(out)
        for loss in losses:
            say(str(loss.message))
    else:
        sf.save_model(fitted, out)
    if selection := selection_of(fitted):
        say(f"Chose {format_settings(selection.chosen)}.")
    for warning in warnings_of(fitted):
        say(warning)
    score = data.mean_of(fitted.log_prob(data))
    if as_json:
        summary = {"model": label_of(learner), "file": str(out), "training_log_likelihood": score}
        print_json(summary)
    is_density = isinstance(fitted, sf.DensityDistribution) and data.schema.real_names
    measure = "log density" if is_density else "log-likelihood"
    say(f"Wrote {out}: {label_of(learner)}, with training {measure} {score:.4f}.")


def _is_input(out: Path, file: str) -> bool:
    """Whether `out` is the file that is read, by any path or link, or through standard input."""
    try:
        source = os.fstat(sys.stdin.fileno()) if file == "-" else os.stat(os.path.expanduser(file))
        return os.path.samestat(source, out.stat())
    except OSError:
        return False


@COMMANDS.command("query")
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("columns", nargs=-1)
@click.option("-g", "--given", multiple=True, metavar="COLUMN=VALUE", help="Evidence. Repeatable.")
@click.option("--most-probable", is_flag=True, help="The likeliest values of all other columns.")
@click.option("--explain", is_flag=True, help="Show Bayes' theorem for the one column asked about.")
@click.option(
    "--level", type=float, help="The probability of a real column's interval. [default: 0.9]"
)
@click.option("--samples", type=options.COUNT, help="Estimate by sampling, with a standard error.")
@options.network_encoding_option
@options.seed_option
@options.json_option
def query_command(
    model: Path,
    columns: tuple[str, ...],
    given: tuple[str, ...],
    most_probable: bool,
    explain: bool,
    level: float | None,
    samples: int | None,
    encoding: str | None,
    seed: int,
    as_json: bool,
) -> None:
    """Ask a saved model, or a network file, about some columns.

    A network is a .bif, .bifxml, .xml, .net, .xdsl, .dsc or .uai file.

    With no COLUMNS, every column's distribution is shown. A density gives a real column's mean,
    standard deviation and central interval. For a chain over sequences, COLUMNS
    are the symbols so far, and the answer is the next one.

    \b
    Examples:
      samefold query votes.model vote -g PID=6
      samefold query votes.bif PID selfLR -g vote=1 -g ClinLR=2
      samefold query iris.model petal_length -g species=setosa
    """
    from samefold.experiments.cli.answers import answer, open_model

    fitted = open_model(model, encoding)
    finish(answer(fitted, columns, given, most_probable, explain, samples, seed, level), as_json)


@COMMANDS.command("models")
@click.argument("names", nargs=-1)
@options.json_option
def models_command(names: tuple[str, ...], as_json: bool) -> None:
    """List the models, their settings, and whether their libraries are installed.

    \b
    Examples:
      samefold models
      samefold models native.hill_climb
    """
    from samefold.experiments.cli.answers import ModelList

    finish(ModelList(names), as_json)


@COMMANDS.command("posterior")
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
@options.out_option(
    "A folder for the netCDF files, figures and report. [default: FILE's name + -posterior]"
)
@options.json_option
@options.table_options
def posterior_command(file: str, out: Path | None, as_json: bool, **settings: Any) -> None:
    """Sample latent-class posteriors, diagnose them, compare k, and save them for ArviZ.

    \b
    Example:
      samefold posterior votes.csv -k 2,3,4,5 --out votes-posterior
    """

    from samefold.backends import require

    require("arviz")
    data = read_input(file, take_reading_options(settings))
    out = out or Path(f"{'input' if file == '-' else Path(file).name.split('.')[0]}-posterior")
    claim_folder(out, data.fingerprint())
    finish(sf.posterior_study(data, **settings), as_json, out)


@COMMANDS.command("recover")
@click.argument("network", required=False)
@options.models_option
@click.option(
    "--sizes", type=options.ListOf(options.COUNT), default="100,1000,10000", show_default=True
)
@click.option(
    "--repeats", type=options.COUNT, default=5, show_default=True, help="Samples per size."
)
@click.option("--nodes", type=options.COUNT, default=12, help="The size of the random network.")
@click.option("--real", type=click.IntRange(0), default=0, help="How many of its nodes are real.")
@options.network_encoding_option
@options.seed_option
@options.report_options
@options.resource_options
def recover_command(
    network: str | None,
    models: tuple[str, ...],
    nodes: int,
    real: int,
    encoding: str | None,
    out: Path | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """See how much of a known network each search recovers from samples.

    NETWORK is a .bif, .bifxml, .xml, .net, .xdsl, .dsc or .uai file, or a network that `fit` saved,
    Gaussian ones included. Without one, a seeded random network is used. --out writes the learning
    curves, and each learned graph drawn against the true one.

    \b
    Example:
      samefold recover votes.bif --sizes 100,1000,10000 -m native.order_search --out recovery
    """
    from samefold.experiments.cli.answers import open_model

    if network:
        truth = open_model(Path(network), encoding)
    elif encoding is None:
        truth = sf.random_network(nodes, real=real, seed=settings["seed"])
    else:
        raise click.UsageError("--encoding is for a network file, and none is given.")
    claim_folder(out, repr(truth.edges))
    finish(sf.recover(truth, list(models) or None, **settings), as_json, out)
    if out is None:
        say("Add --out DIR for the learning curves and drawings.")


@COMMANDS.command("tune")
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
@options.report_options
@options.table_options
def tune_command(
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

    ranges = dict(map(parse_range, space)) or None
    data = read_input(file, take_reading_options(settings), test=valid)
    train, held_out = (data, None) if valid is None else (data.train, data.test)
    claim_folder(out, train.fingerprint())
    finish(sf.tune(train, space=ranges, valid=held_out, **settings), as_json, out)
