"""The commands, in the order in which --help shows them."""

from typing import Annotated

import typer

from featsift import __version__
from featsift.cli.command import command
from featsift.cli.report_commands import compare, report
from featsift.cli.search_commands import resume, select, status
from featsift.cli.table_commands import apply, export, predict, rank, reduce
from featsift.cli.tour_commands import demo, methods

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"featsift {__version__}")
        raise typer.Exit


@app.callback()
def featsift(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    """Find the few columns of a table that a model needs. Start with: featsift demo"""


for function in (
    select,
    demo,
    methods,
    compare,
    report,
    rank,
    reduce,
    apply,
    predict,
    export,
    resume,
    status,
):
    app.command()(command(function))
