"""The options that several commands share, each defined once. The table's are in table_options.py."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import typer

from featsift.cli.table_options import table_options
from featsift.io.source import TableSource


def option(panel: str, metavar: str, help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar or None, help=help, rich_help_panel=panel, **more)


# One for each panel of --help.
of_search, of_model, of_budget, of_output, of_place = (
    partial(option, panel) for panel in ("Search", "Model and score", "Budget", "Output", "Where")
)


@dataclass(frozen=True)
class ModelOptions:
    model: Annotated[
        str | None, of_model("NAME", "A name from `featsift methods`, or module:object. Default: auto.")
    ] = None
    scoring: Annotated[
        str | None,
        of_model("NAME", "A scikit-learn name, or ndcg@K. Default: by the model's objective, or the task."),
    ] = None
    cv: Annotated[int, of_model("N", "Folds that score a subset.", min=2)] = 5
    outer_cv: Annotated[int, of_model("N", "Folds that assess the whole search.", min=2)] = 5
    gap: Annotated[
        int, of_model("N", "With --time: leave so many times between training and test rows.", min=0)
    ] = 0
    repeats: Annotated[int, of_model("N", "How often to draw the outer folds.", min=1)] = 1
    permutations: Annotated[int, of_model("N", "Assess this often with shuffled labels too.", min=0)] = 0


@dataclass(frozen=True)
class Where:
    backend: Annotated[str, of_place("NAME", "auto, threads or ray. The answer is the same.")] = "auto"
    address: Annotated[str | None, of_place("ADDR", "A Ray cluster to join: HOST:PORT or auto.")] = None
    jobs: Annotated[int, of_place("N", "Cores to use; -1 for all.")] = -1
    # None means 0, or on resuming the run's own.
    seed: Annotated[int | None, of_place("N", "Same seed, same answer. Default: 0.", min=0)] = None

    def words(self) -> list[str]:
        """The options that a run folder does not remember, so that a command to resume must repeat them."""
        words = ["--backend", self.backend] if self.backend != "auto" else []
        words += ["--address", self.address] if self.address else []
        return words + (["--jobs", str(self.jobs)] if self.jobs != -1 else [])


Table = Annotated[TableSource, table_options]
Model = Annotated[ModelOptions, ModelOptions]
Place = Annotated[Where, Where]
RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run folder.")]
AsJson = Annotated[bool, of_output("", "Print one JSON object instead of text.", "--json")]
Set = Annotated[
    list[str] | None,
    of_search("KEY=VALUE", "A setting of the strategy or method; model.KEY for the model.", "--set"),
]
NFeatures = Annotated[int | None, of_search("K", "Exactly this many features.", min=1)]
MaxFeatures = Annotated[int | None, of_search("K", "At most this many features.", min=1)]
MaxEvals = Annotated[int | None, of_budget("N", "The most subsets to score; for FUSE, iterations.", min=1)]
MaxTime = Annotated[str | None, of_budget("TIME", "For the whole command, such as 90s, 10m or 2h.")]
EvalTimeout = Annotated[str | None, of_budget("TIME", "Fail a subset that takes longer.")]
Trust = Annotated[
    bool, of_place("", "Let the folder import and build anything. Only if you trust its maker.", "--trust")
]
