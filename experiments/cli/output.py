"""What commands print: results on standard output, everything else on standard error."""

import json
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from samefold.experiments.report.document import Showable

MODEL_FAILED = 1
_MARKER = ".samefold-report"


def say(message: str) -> None:
    """One line on standard error, with nothing in it that could drive a terminal."""
    click.echo(re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", message), err=True)


def command_line() -> str:
    """The command that is running, quoted for a shell."""
    return shlex.join(["samefold", *click.get_current_context().meta["arguments"]])


def claim_folder(out: Path | None, subject: str = "") -> None:
    """Before any work, make sure that a report can go here without replacing a user's files.

    The same command may write there again, if it is about the same `subject`.
    """
    from samefold.errors import InputError
    from samefold.storage import require_unused

    if out is None:
        return
    marker, owner = out / _MARKER, click.get_current_context().command_path
    earlier, _, about = (marker.read_text() if marker.is_file() else "").partition("\n")
    if earlier != owner:
        require_unused(out)
    elif about != subject:
        raise InputError(f"{out} holds a report that may be on other data. Use a new folder.")
    try:
        out.mkdir(parents=True, exist_ok=True)
        marker.write_text(f"{owner}\n{subject}")
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}.") from None


def print_json(document: object) -> None:
    """The one JSON document of a command."""
    text = json.dumps(document, allow_nan=False, default=str)
    click.echo(text, click.get_current_context().meta["stdout"])


def finish(result: "Showable", as_json: bool, out: Path | None = None) -> None:
    """Print a result, write its report if asked, and exit with 1 if anything in it failed."""
    if as_json:
        print_json(result.to_json())
    else:
        from rich.console import Console

        from samefold.experiments.report.terminal import show

        show(result.summary(), Console())
    if out is not None:
        say(f"Wrote {result.write(out)}")
    if getattr(result, "failed", False):
        click.get_current_context().exit(MODEL_FAILED)
