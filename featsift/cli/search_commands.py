"""select, resume and status."""

import json
import os
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from featsift.cli.config_file import read_config
from featsift.cli.option_sets import (
    AsJson,
    EvalTimeout,
    MaxEvals,
    MaxFeatures,
    MaxTime,
    Model,
    NFeatures,
    Place,
    RunArgument,
    Set,
    Table,
    Trust,
    of_budget,
    of_model,
    of_output,
    of_search,
    option,
)
from featsift.cli.request import Request, refuse_uri, typed_words
from featsift.errors import InputError, listing
from featsift.printing import command_line, printable


def select(
    source: Table,
    model: Model,
    where: Place,
    strategy: Annotated[str, of_search("NAME", "How to search; see `featsift methods`.")] = "auto",
    settings: Set = None,
    stage: Annotated[
        list[str] | None,
        of_search("NAME:KEY=VALUE", "A ranker or reducer to run first; + forks. Repeatable."),
    ] = None,
    n_features: NFeatures = None,
    max_features: MaxFeatures = None,
    tolerance: Annotated[
        float | None, of_search("X", "The fewest features that score within X of all of them.", min=0)
    ] = None,
    feature_groups: Annotated[
        str | None, of_search("FILE", "Lines of column,group: a group is in or out whole.")
    ] = None,
    bands: Annotated[int | None, of_search("WIDTH", "Group each run of neighbouring columns.", min=1)] = None,
    fdr: Annotated[
        float | None,
        of_search("Q", "Instead of a size: the columns that are needed, at this false discovery rate."),
    ] = None,
    all_relevant: Annotated[
        bool, of_search("", "Every column that is related to the target, at --fdr or 0.1.", "--all-relevant")
    ] = False,
    costs: Annotated[str | None, of_search("FILE", "Lines of column,cost or group,cost.")] = None,
    max_cost: Annotated[float | None, of_search("X", "The most that the answer may cost.", min=0)] = None,
    max_rows: Annotated[int | None, of_budget("N", "Search on a stratified sample of this size.")] = None,
    max_evals: MaxEvals = None,
    max_time: MaxTime = None,
    eval_timeout: EvalTimeout = None,
    racing: Annotated[
        bool, of_budget("", "For costly models: let cheap trials or a surrogate steer.", "--racing")
    ] = False,
    accelerate: Annotated[bool, of_budget("", "Use the compiled scorers and the boosting surrogate.")] = True,
    assess: Annotated[
        bool, of_model("", "Get an honest score by nested cross-validation.", "--assess")
    ] = False,
    holdout: Annotated[str | None, of_model("FILE", "Score the answer once on this file's rows.")] = None,
    holdout_from: Annotated[
        str | None, of_model("TIME", "With --time: keep the rows from this time on for that score.")
    ] = None,
    out: Annotated[str | None, of_output("RUN", "The run folder; also writes its HTML report.")] = None,
    refit: Annotated[
        bool, of_output("", "Fit the model on the answer and store it, for `predict`.", "--refit")
    ] = False,
    mlflow: Annotated[
        bool, of_output("", "Log the run to MLflow; MLFLOW_TRACKING_URI says where.", "--mlflow")
    ] = False,
    config: Annotated[
        str | None,
        of_search(
            "FILE",
            "A TOML file of options. Those given here win, or add to it.",
            callback=read_config,
            is_eager=True,
        ),
    ] = None,
    as_json: AsJson = False,
) -> str:
    """Find the few columns that a model needs."""
    options = {
        key: value
        for key, value in locals().items()
        if key not in ("where", "stage", "out", "config", "as_json")
    }
    refuse_uri(out)
    if out is not None and Path(out, "run.json").exists():
        resume = command_line(["featsift", "resume", out])
        raise InputError(f"--out {out} already holds a run. Name a new folder, or continue it with: {resume}")
    if (model.permutations or model.repeats > 1) and not assess:
        raise InputError("--repeats and --permutations belong to nested cross-validation. Add --assess.")
    from_file = json.loads(config or "{}")
    options["settings"] = [*from_file.pop("settings", ()), *(settings or ())]
    lists: dict[str, Any] = {key: [*one, *getattr(source, key)] for key, one in from_file.items()}
    options["source"] = replace(source, **lists)
    words = typed_words()
    request = Request.of(
        **options, seed=where.seed, stages=stage, report=out is not None, words=words, directory=os.getcwd()
    )
    from featsift.cli.selecting import carry_out

    return carry_out(request, where, None if out is None else Path(out), as_json)


def resume(
    run: RunArgument,
    where: Place,
    max_evals: MaxEvals = None,
    max_time: MaxTime = None,
    eval_timeout: EvalTimeout = None,
    data: Annotated[str | None, option("Table", "FILE", "Where the table is now, if it has moved.")] = None,
    refit: Annotated[bool, of_output("", "Also fit and store the final model.", "--refit")] = False,
    trust: Trust = False,
    as_json: AsJson = False,
) -> str:
    """Continue a stopped run, or extend a finished one. Finished work is not done again."""
    from featsift.cli.preparing import check_objects, own_directory, stored_request
    from featsift.cli.selecting import carry_out

    request = stored_request(run)
    given = {"max_evals": max_evals, "max_time": max_time, "eval_timeout": eval_timeout, "refit": refit}
    config = request.config | ({"max_time": None} if max_evals else {})
    config |= {key: value for key, value in given.items() if value}
    source = replace(request.source, path=data).resolved() if data else request.source
    # So that the report's command gives this answer: of an option that is given twice, the last counts.
    more = ["--max-evals", str(max_evals)] * (max_evals not in (None, request.config.get("max_evals")))
    seed, words = request.seed if where.seed is None else where.seed, request.words and request.words + more
    request = replace(request, seed=seed, config=config, source=source, words=words)
    directory = own_directory(request, Path(run), trust)
    elsewhere = os.path.isdir(directory) and not os.path.samefile(directory, ".")
    path = Path(run).absolute() if elsewhere else Path(run)
    with chdir(directory if elsewhere else "."):
        if not trust:
            check_objects(request, path)
        return carry_out(request, where, path, as_json, trust)


def status(run: RunArgument, trust: Trust = False, as_json: AsJson = False) -> str:
    """Say how far a run has come, also while it runs."""
    from featsift.store.run_folder import RunFolder

    state = RunFolder(run).status()
    if as_json:
        return json.dumps(state)
    lines = [f"The run is {state['state']}, after {state['evaluations']:,} evaluations."]
    if state["selected"]:
        lines.append(
            f"{'Selected' if state['state'] == 'finished' else 'Best so far'}: {listing(state['selected'], 40)}"
        )
    if state["state"] == "stopped" and RunFolder(run).last_status()["state"] == "running":
        lines.append(
            "Its process was killed or crashed. If the model is to blame, --backend ray isolates it."
        )
    if state["state"] == "stopped":
        lines.append(f"Continue with: {command_line(['featsift', 'resume', run])}")
    return "\n".join(map(printable, lines))
