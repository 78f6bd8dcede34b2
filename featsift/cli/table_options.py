"""The options that say where a table is and how to read it, shared by every command that reads one."""

from typing import Annotated, Any

import typer

from featsift.io.source import FORMATS, TableSource


def _table(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="Table", show_default=False)


def of_reading(metavar: str, help: str, **more: Any) -> Any:
    return typer.Option(
        metavar=metavar, help=help, rich_help_panel="Reading the file", show_default=False, **more
    )


def table_options(
    data: Annotated[
        str, typer.Argument(help="The table: CSV, Parquet, xlsx, .h5ad, or any other that --format lists.")
    ],
    target: Annotated[
        str | None, _table("COL", "The column to predict; several as A,B or a pattern.")
    ] = None,
    event: Annotated[
        str | None,
        _table("COL", "For survival, with the time as --target: whether the event was seen. Also COL=VALUE."),
    ] = None,
    task: Annotated[
        str | None,
        _table("KIND", "classes, regression or ranking. Default: told from the model and the target."),
    ] = None,
    group: Annotated[
        str | None, _table("COL", "Rows that share this value stay in one fold. For ranking: the query.")
    ] = None,
    weight: Annotated[str | None, _table("COL", "How much each row counts.")] = None,
    offset: Annotated[
        str | None, _table("COL", "A known part of the prediction; for counts, the log of the exposure.")
    ] = None,
    time: Annotated[str | None, _table("COL", "Train on earlier rows and test on later ones.")] = None,
    include: Annotated[
        list[str] | None, _table("COL", "Always select it: a name, a pattern or a file of names. Repeatable.")
    ] = None,
    exclude: Annotated[
        list[str] | None, _table("COL", "Never use it: a name, a pattern or a file of names. Repeatable.")
    ] = None,
    labels: Annotated[str | None, _table("FILE", "A second file that holds the target.")] = None,
    key: Annotated[
        str | None, _table("COL", "Join --labels by this sample ID; A=B if it has two names.")
    ] = None,
    categorical: Annotated[
        list[str] | None, of_reading("COL", "Read as categories, cell for cell, and never set aside.")
    ] = None,
    numeric: Annotated[list[str] | None, of_reading("COL", "Read as numbers, and never set aside.")] = None,
    missing: Annotated[
        list[str] | None, of_reading("WORD", "One more spelling of a missing value, such as -999.")
    ] = None,
    transpose: Annotated[
        bool,
        typer.Option(
            "--transpose",
            help="Features are in rows, samples in columns.",
            rich_help_panel="Reading the file",
        ),
    ] = False,
    target_row: Annotated[
        int | None, of_reading("N", "With --transpose: the line that holds the target.", min=1)
    ] = None,
    name_columns: Annotated[
        int | None, of_reading("N", "With --transpose: how many columns precede the samples.", min=0)
    ] = None,
    format: Annotated[str | None, of_reading("NAME", f"One of {', '.join(FORMATS)}.")] = None,
    sheet: Annotated[
        str | None,
        of_reading("NAME", "The sheet of a workbook, or the matrix of a .mat, .npz or .h5ad file."),
    ] = None,
    header_row: Annotated[
        int | None, of_reading("N", "The line of the column names; 0 for none.", min=0)
    ] = None,
    encoding: Annotated[str | None, of_reading("NAME", "The text encoding, such as cp1251.")] = None,
    delimiter: Annotated[str | None, of_reading("CHAR", "What separates cells; also tab or space.")] = None,
    decimal: Annotated[str | None, of_reading("CHAR", "The decimal mark: a point or a comma.")] = None,
    date_format: Annotated[
        str | None, of_reading("FORMAT", "How dates are written, such as %d/%m/%Y.")
    ] = None,
) -> TableSource:
    given = {key: value for key, value in locals().items() if value is not None}
    return TableSource(given.pop("data"), **given)
