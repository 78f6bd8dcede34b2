"""select, resume and status."""

import json
import os
import sys
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from featsift.cli.option_sets import (
    AsJson,
    Judge,
    MaxEvals,
    MaxFeatures,
    MaxTime,
    NFeatures,
    Place,
    RunArgument,
    Set,
    Table,
    option,
)
from featsift.cli.request import Request
from featsift.errors import InputError, listing
from featsift.printing import command_line, printable


def select(
    source: Table,
    judging: Judge,
    where: Place,
    strategy: Annotated[str, option("Search", "NAME", "How to search; see `featsift methods`.")] = "auto",
    settings: Set = None,
    stage: Annotated[
        list[str] | None,
        option("Search", "NAME:KEY=VALUE", "A ranker or reducer to run first; + forks. Repeatable."),
    ] = None,
    n_features: NFeatures = None,
    max_features: MaxFeatures = None,
    tolerance: Annotated[
        float | None, option("Search", "X", "The fewest features that score within X of all of them.", min=0)
    ] = None,
    feature_groups: Annotated[
        str | None, option("Search", "FILE", "Lines of column,group: a group is in or out whole.")
    ] = None,
    bands: Annotated[
        int | None, option("Search", "WIDTH", "Group each run of neighbouring columns.", min=1)
    ] = None,
    max_evals: MaxEvals = None,
    max_time: MaxTime = None,
    eval_timeout: Annotated[str | None, option("Budget", "TIME", "Fail a subset that takes longer.")] = None,
    racing: Annotated[
        bool, option("Budget", "", "For costly models: drop weak candidates early.", "--racing")
    ] = False,
    assess: Annotated[
        bool, option("Judge", "", "Get an honest score by nested cross-validation.", "--assess")
    ] = False,
    holdout: Annotated[
        str | None, option("Judge", "FILE", "Score the answer once on this file's rows.")
    ] = None,
    holdout_from: Annotated[
        str | None, option("Judge", "TIME", "With --time: keep the rows from this time on for that score.")
    ] = None,
    out: Annotated[
        str | None, option("Output", "RUN", "The run folder; also writes its HTML report.")
    ] = None,
    as_json: AsJson = False,
) -> str:
    """Find the few columns that a model needs."""
    if out is not None and Path(out, "run.json").exists():
        resume = command_line(["featsift", "resume", out])
        raise InputError(f"--out {out} already holds a run. Name a new folder, or continue it with: {resume}")
    if (judging.permutations or judging.repeats > 1) and not assess:
        raise InputError("--repeats and --permutations belong to nested cross-validation. Add --assess.")
    request = Request(
        source,
        judging,
        seed=where.seed or 0,
        strategy=strategy,
        settings=settings or [],
        stages=stage or [],
        n_features=n_features,
        max_features=max_features,
        tolerance=tolerance,
        feature_groups=feature_groups,
        bands=bands,
        max_evals=max_evals,
        max_time=max_time,
        eval_timeout=eval_timeout,
        racing=racing,
        assess=assess,
        holdout=holdout,
        holdout_from=holdout_from,
        report=out is not None,
        words=["featsift", *sys.argv[1:]],
        directory=os.getcwd(),
    )
    from featsift.cli.selecting import carry_out

    return carry_out(request, where, None if out is None else Path(out), as_json)


def stored_request(run: str) -> Request:
    from featsift.engine.run_folder import RunFolder

    description = RunFolder(run).description()
    if "request" not in description:
        raise InputError(
            f"The run in {run} was begun from Python. Fit the same FeatureSearch with this run_dir."
        )
    try:
        return Request.from_json(description["request"])
    except (TypeError, KeyError) as error:
        raise InputError(
            f"The run in {run}, from featsift {description.get('featsift')}, has options that this one cannot "
            f"read ({error}). Upgrade featsift."
        ) from None


def resume(
    run: RunArgument,
    where: Place,
    max_evals: MaxEvals = None,
    max_time: MaxTime = None,
    as_json: AsJson = False,
) -> str:
    """Continue a stopped run, or extend a finished one. Finished work is not done again."""
    request = stored_request(run)
    request = replace(
        request,
        seed=request.seed if where.seed is None else where.seed,
        max_evals=max_evals or request.max_evals,
        max_time=max_time or (None if max_evals else request.max_time),
    )
    from featsift.cli.selecting import carry_out

    elsewhere = os.path.isdir(request.directory) and not os.path.samefile(request.directory, ".")
    path = Path(run).absolute() if elsewhere else Path(run)
    with chdir(request.directory if elsewhere else "."):
        return carry_out(request, where, path, as_json)


def status(run: RunArgument, as_json: AsJson = False) -> str:
    """Say how far a run has come, also while it runs."""
    from featsift.engine.run_folder import RunFolder

    state = RunFolder(run).status()
    if as_json:
        return json.dumps(state)
    lines = [f"The run is {state['state']}, after {state['evaluations']:,} evaluations."]
    if state["selected"]:
        lines.append(
            f"{'Selected' if state['state'] == 'finished' else 'Best so far'}: {listing(state['selected'], 40)}"
        )
    if state["state"] == "stopped":
        lines.append(f"Continue with: {command_line(['featsift', 'resume', run])}")
    return "\n".join(map(printable, lines))
