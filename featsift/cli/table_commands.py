"""rank, reduce, apply, predict and export."""

import json
from functools import partial
from typing import Annotated

import typer

from featsift.cli.option_sets import (
    AsJson,
    NFeatures,
    Place,
    RunArgument,
    Set,
    Table,
    Trust,
    of_output,
    of_place,
    of_search,
)
from featsift.cli.table_options import of_reading
from featsift.printing import printable

Method = Annotated[str, of_search("NAME", "A name from `featsift methods`.")]
OutFile = Annotated[str, of_output("FILE", "The table to write: .csv, .tsv, .parquet, .feather or .xlsx.")]
Keep = Annotated[list[str] | None, of_output("COL", "Copy this column too, such as an ID. Repeatable.")]
NewTable = Annotated[str, typer.Argument(help="A table with the columns that the run uses, in any order.")]
Address = Annotated[
    str | None, of_place("ADDR", "Stream a Parquet table on this Ray cluster: HOST:PORT or auto.")
]
Decimal = Annotated[str | None, of_reading("CHAR", "Its decimal mark, if that is not the training table's.")]
DateFormat = Annotated[str | None, of_reading("FORMAT", "How its dates are written, if otherwise: %d/%m/%Y.")]

_MOST_SHOWN = 30


def rank(source: Table, where: Place, method: Method, settings: Set = None, as_json: AsJson = False) -> str:
    """Score each column with a filter or an embedded method."""
    from featsift.cli.transforming import rank_table

    content = rank_table(source, where, method, settings or [])
    if as_json:
        return json.dumps(content)
    names = content["ranking"][: max(_MOST_SHOWN, len(content.get("selected", ())))]
    lines = [f"{content['features']:,} features by {method}, best first ({content['rows']:,} rows):"]
    lines += [f"{place:>6}  {content['scores'][name]:>12.5g}  {name}" for place, name in enumerate(names, 1)]
    lines += [f"The first {len(content['selected']):,} are kept."] if "selected" in content else []
    lines += ["For the rest, add --json."] if len(names) < content["features"] else []
    return "\n".join(map(printable, lines))


def reduce(
    source: Table,
    method: Method,
    out: OutFile,
    components: Annotated[int | None, of_search("K", "How many features to make.", min=1)] = None,
    settings: Set = None,
    keep: Keep = None,
) -> str:
    """Make new features from a table's columns, and write them with the target."""
    from featsift.cli.transforming import reduce_table

    return reduce_table(source, method, components, settings or [], keep or [], out)


def apply(
    run: RunArgument,
    data: NewTable,
    out: OutFile,
    n_features: NFeatures = None,
    keep: Keep = None,
    trust: Trust = False,
    address: Address = None,
    decimal: Decimal = None,
    date_format: DateFormat = None,
) -> str:
    """Replay a run's fitted stages and its selection on a new file."""
    from featsift.cli.transforming import replay_run
    from featsift.workflow.applying import applying

    make = partial(applying, n_features=n_features)
    return replay_run(
        make, run, data, keep or [], out, trust, address, decimal=decimal, date_format=date_format
    )


def predict(
    run: RunArgument,
    data: NewTable,
    out: OutFile,
    keep: Keep = None,
    trust: Trust = False,
    address: Address = None,
    decimal: Decimal = None,
    date_format: DateFormat = None,
) -> str:
    """Score new rows with the model that `select --refit` stored."""
    from featsift.cli.transforming import replay_run
    from featsift.workflow.applying import predicting

    make = partial(predicting, typed=run)
    return replay_run(
        make, run, data, keep or [], out, trust, address, decimal=decimal, date_format=date_format
    )


def export(
    run: RunArgument,
    out: Annotated[str, of_output("FOLDER", "A new or empty folder, or an earlier export.")],
    trust: Trust = False,
) -> str:
    """Write the model that `select --refit` stored, so that it predicts without featsift."""
    from featsift.cli.transforming import export_run

    return export_run(run, out, trust)
