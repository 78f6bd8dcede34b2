"""methods and demo: what a newcomer runs first."""

import json

from featsift.cli.option_sets import AsJson
from featsift.errors import RunError
from featsift.models import MODELS
from featsift.rankers import RANKERS
from featsift.reducers import REDUCERS
from featsift.strategies import STRATEGIES

_AUTO = {"auto": "A method and a size chosen on held-out rows. The default."}
_AUTO_MODEL = {"auto": "Linear, k-NN or boosting, chosen on held-out rows. The default."}
_HEADINGS = {
    "strategies": "Strategies (select --strategy NAME)",
    "rankers": "Rankers (rank --method NAME, or select --stage NAME:k=100)",
    "reducers": "Reducers (reduce --method NAME, or select --stage NAME:k=10)",
    "models": "Models (select --model NAME, or module:object for your own)",
}


def methods(as_json: AsJson = False) -> str:
    """List the strategies, rankers, reducers and models, the everyday ones first."""
    kinds = {
        "strategies": _AUTO | STRATEGIES.summaries(),
        "rankers": RANKERS.summaries(),
        "reducers": REDUCERS.summaries(),
        "models": _AUTO_MODEL | MODELS.summaries(),
    }
    if as_json:
        return json.dumps(kinds)
    return "\n\n".join(
        "\n".join([_HEADINGS[kind], *(f"  {name:<25}{summary}" for name, summary in summaries.items())])
        for kind, summaries in kinds.items()
    )


def demo() -> str:
    """Search a built-in table with a planted answer, and show that it is found."""
    from featsift.api.preparing import prepare_run
    from featsift.api.search import FeatureSearch
    from featsift.cli.progress import showing_progress
    from featsift.data.planted import PLANTED, planted_table
    from featsift.report.terminal import summary

    X, y = planted_table()
    print(
        f"A made-up table of {len(X):,} rows and {X.shape[1]} columns. The class depends on {', '.join(PLANTED)},\n"
        "and only on all three together, so no test of single columns or pairs can find them.\n"
    )
    run = prepare_run(FeatureSearch("knn", "fuse", max_evals=30_000), X, y)
    with showing_progress("roc_auc") as display, run.open(callbacks=[display]):
        result = run.select(explains=False)
    if result.stop_reason == "interrupted":
        raise KeyboardInterrupt
    if set(result.selected) != set(PLANTED):
        raise RunError(
            f"The demo selected {result.selected} instead of the planted columns. This is a fault."
        )
    return (
        f"{summary(result)}\n\nFound exactly the planted columns: {', '.join(PLANTED)}.\n"
        "On your own table: featsift select FILE --target COLUMN"
    )
