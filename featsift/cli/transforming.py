"""Carrying out rank, reduce, apply, predict and export."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from featsift.cli import specs
from featsift.cli.command import say
from featsift.cli.option_sets import Where
from featsift.cli.preparing import own_directory, read_table, source_of, stored_request
from featsift.cli.progress import showing_progress
from featsift.cli.request import refuse_uri
from featsift.engine.backends.backend import Backend, check_backend
from featsift.engine.session import Session
from featsift.errors import InputError, listing
from featsift.events import Phase
from featsift.io.source import TableSource
from featsift.io.table import Table, load_features
from featsift.io.writing import check_output, write_table
from featsift.printing import printable
from featsift.report.words import counted
from featsift.store.run_folder import RunFolder
from featsift.store.trust import is_within
from featsift.workflow.applying import NewRows, Replay, joined_frames, named_frame, stored_model
from featsift.workflow.export.writing import export
from featsift.workflow.final_model import completed


def _read_aloud(source: TableSource, need_target: bool) -> Table:
    table = read_table(source, need_target)
    for note in table.notes:
        say("Note", note)
    if table.set_aside:
        say("Note", f"Set aside {listing(f'{name}: {why}' for name, why in table.set_aside.items())}.")
    return table


def rank_table(source: TableSource, where: Where, method: str, settings: Sequence[str]) -> dict[str, Any]:
    check_backend(where.backend, where.address, where.jobs, None)
    given = specs.parse_settings(settings)
    ranker = specs.make_ranker(
        method, {"k": "all", "n_jobs": where.jobs, "random_state": where.seed, **given}
    )
    data = _read_aloud(source, need_target=True).data
    ranker.check_dataset(data)
    with Backend(where.backend, where.address, where.jobs) as backend, showing_progress() as display:
        display(Phase("Ranking"))
        ranker = Session(backend, RunFolder(None)).run(partial(ranker.fit_dataset, data), method)[0]
    ranking = [data.names[column] for column in np.argsort(ranker.ranking_)]
    scores = dict(zip(data.names, ranker.scores_.tolist(), strict=True))
    content = {"ranking": ranking, "scores": scores, "rows": data.n_rows, "features": data.n_features}
    return content | (
        {"selected": ranking[: ranker.get_support().sum()]} if {"k", "threshold"} & set(given) else {}
    )


def reduce_table(
    source: TableSource,
    method: str,
    components: int | None,
    settings: Sequence[str],
    keep: Sequence[str],
    out: str,
) -> str:
    given = specs.parse_settings(settings)
    inputs = [*source.files, *([given["table"]] if "table" in given else [])]
    check_output(out, inputs)
    reducer = specs.make_reducer(method, {"n_components": components, **given})
    keys = [given["key"]] if "key" in given else []
    source = replace(
        source, categorical=(*source.categorical, *keys), exclude=(*source.exclude, *(set(keep) - set(keys)))
    )
    table = _read_aloud(source, need_target=reducer.__sklearn_tags__().target_tags.required)
    data = table.data
    X = reducer.fit(data.X, data.y, data.weights).transform(data.X)
    rows = reducer.bags(data.X)[1] if reducer.changes_rows else np.arange(data.n_rows)
    copied = list(dict.fromkeys([*keys, *keep]))
    front = (
        load_features(source.read_by(table.schema), data.names[:1], copied)[1].iloc[table.rows[rows]]
        if copied
        else None
    )
    labels = table.target.split(", ") if data.y.ndim > 1 else [table.target]
    targets = pd.DataFrame(data.y[rows], columns=data.y.dtype.names or labels)
    made = named_frame(X, reducer.get_feature_names_out(np.array(data.names, dtype=object)).tolist())
    write_table(frame := joined_frames([front, made, targets if table.target else None]), out, inputs)
    return _wrote(frame.shape, out)


def replay_run(
    make: Callable[..., Replay],
    run: str,
    path: str,
    keep: Sequence[str],
    out: str,
    trust: bool,
    address: str | None,
    **written: str | None,
) -> str:
    """The new file is read as the run's was. Neither it nor any file of the run may be overwritten."""
    request = stored_request(run)
    tables = [os.path.join(request.directory, one) for one in specs.stage_tables(request.stages)]
    check_output(out, inputs := [path, *request.files, *tables])
    if RunFolder(run).owns(out):
        raise InputError(f"{out} belongs to the run in {run}, and is never overwritten. Choose another name.")
    replay = make(_opened(run, trust), NewRows(replace(source_of(request), path=path), keep, **written))
    return _wrote(replay.write(out, inputs, address), out)


def _opened(run: str, trust: bool) -> RunFolder:
    """With the user's own modules in reach. A run from Python has no directory of its own."""
    folder = RunFolder(run, trust)
    own = own_directory(stored_request(run), Path(run), trust) if "request" in folder.description() else ""
    for directory in (own, os.getcwd()):
        if directory and (trust or not is_within(directory, Path(run))):
            sys.path.append(directory)
    return folder


def export_run(run: str, out: str, trust: bool) -> str:
    refuse_uri(out)
    selection, model = stored_model(folder := _opened(run, trust), run)
    for caution in export(model, selection, completed(folder.schema(), selection, model), Path(out)):
        say("Note", caution)
    return printable(f"Wrote the model of {counted(len(model.features), 'column')} to {out}.")


def _wrote(shape: tuple[int, int], out: str) -> str:
    return printable(f"Wrote {counted(shape[0], 'row')} and {counted(shape[1], 'column')} to {out}.")
