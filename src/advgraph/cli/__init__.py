"""The `advgraph` command: argument parsing and printing only."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from advgraph import __version__
from advgraph.cli.assess import assess
from advgraph.cli.audit import audit
from advgraph.cli.graphs import attack, evaluate, example
from advgraph.cli.runs import book, sweep
from advgraph.cli.scan import scan
from advgraph.core.errors import InputError

app = typer.Typer(
    help="Attack graphs, scan photographs for adversarial patches, and build the book.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (attack, evaluate, assess, audit, example, scan, sweep, book):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"advgraph {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # it would report its uncollected objects as leaks
        gc.freeze()


def main() -> None:
    """Run a command. An error that the user can fix becomes one line and exit status 1."""
    # Importing torch makes a million lasting objects, which the collector need not keep visiting.
    gc.set_threshold(200_000)
    atexit.register(_skip_last_collection)
    try:
        app()
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
