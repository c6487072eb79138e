"""The ``scan`` command."""

from pathlib import Path
from typing import Annotated

import typer

_ERRORS_SHOWN = 10


def scan(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Photographs, or folders of them.")
    ],
    out: Annotated[Path, typer.Option(help="The CSV file that gets a row per photograph.")],
    pictures: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also save marked pictures here.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A scanner that you trained.")
    ] = None,
    device: Annotated[str, typer.Option(help="cpu, cuda, or auto: CUDA when present.")] = "auto",
) -> None:
    """Scan photographs for adversarial patches. Exits with 1 if any file had an error."""
    from advgraph.patches import scanner

    table = scanner.scan(paths, out, pictures=pictures, model=model, device=device)
    scored, errors = table["probability"].notna().sum(), table["error"][table["error"] != ""]
    typer.echo(f"Scanned {scored} of {len(table)}, flagged {table['flagged'].sum()}. See {out}.")
    for error in errors.head(_ERRORS_SHOWN):
        typer.echo(error, err=True)
    if len(errors):
        typer.echo(f"Files with an error: {len(errors)}. The error column has each one.", err=True)
        raise typer.Exit(1)
