"""The `advgraph` command: argument parsing and printing only."""

import sys

import typer

from advgraph.cli.graphs import attack, audit, evaluate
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
for command in (attack, evaluate, audit, scan, sweep, book):
    app.command()(command)


def main() -> None:
    """Run a command. An error that the user can fix becomes one line and exit status 1."""
    try:
        app()
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
