"""The phrases that the terminal and the HTML report share."""

from featsift.api.result import HeldOut, Result
from featsift.errors import listing

_MOST_TARGETS = 3
_SCORINGS = {
    "roc_auc": "ROC AUC",
    "r2": "R²",
    "f1": "F1",
    "f1_micro": "micro-averaged F1",
    "f1_macro": "macro-averaged F1",
    "neg_mean_squared_error": "mean squared error",
    "neg_root_mean_squared_error": "root mean squared error",
    "neg_mean_absolute_error": "mean absolute error",
}
_SIZE_RULES = {
    "n_features": "the size that was asked for",
    "with_size": "the size that was asked for",
    "tolerance": "the smallest subset within the tolerance of all features",
    "one_standard_error": "the smallest subset within one standard error of the best",
    "strategy": "the size that the strategy chose",
    "best": "the best subset found",
    "best_so_far": "the nearest to the size that was asked for",
}
_STOP_REASONS = {
    "finished": "ran to its end",
    "max_evals": "used its budget of evaluations",
    "max_time": "used its time",
    "nothing_new": "ran out of new subsets",
    "interrupted": "was interrupted",
}
STABILITY_SCALE = "1: every fold chose the same; 0: no more alike than random subsets"


def scoring_label(scoring: str) -> str:
    return _SCORINGS.get(scoring, scoring.removeprefix("neg_").replace("_", " "))


def is_loss(scoring: str) -> bool:
    return scoring.startswith("neg_")


def scoring_heading(scoring: str) -> str:
    return scoring_label(scoring) + (", lower is better" if is_loss(scoring) else "")


def sign(scoring: str) -> int:
    """scikit-learn negates a loss; people read it as a positive number."""
    return -1 if is_loss(scoring) else 1


def shown_score(score: float, scoring: str) -> str:
    value = sign(scoring) * score + 0.0  # never -0
    if 1000 <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value:.4f}" if 0.01 <= abs(value) < 100 or value == 0 else f"{value:.4g}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.{2 if seconds < 1 else 1}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def evidence(held_out: HeldOut) -> str:
    """What a held-out score rests on."""
    if held_out.spread is None:
        return f"on {counted(held_out.test_rows, 'row')} that the search never saw"
    return f"standard deviation {held_out.spread:.2g} over {counted(len(held_out.fold_scores), 'outer fold')}"


def size_phrase(result: Result) -> str:
    columns = len(result.chosen.features)
    if columns != result.size:
        return f"{counted(result.size, 'group')} ({columns:,} of {len(result.order):,} columns)"
    return f"{columns:,} of {counted(len(result.order), 'feature')}"


def size_reason(result: Result) -> str:
    cut_short = result.stop_reason in ("max_evals", "max_time", "interrupted")
    if cut_short and result.size_rule == "one_standard_error" and len(result.front) == 1:
        return "the only size that was scored before the search stopped"
    return _SIZE_RULES[result.size_rule]


def stop_phrase(result: Result) -> str:
    return _STOP_REASONS[result.stop_reason]


def target_phrase(result: Result) -> str:
    """Several targets are stored joined by commas, and there may be hundreds."""
    if not result.target:
        return "the target"
    names = result.target.split(", ")
    return listing(names, _MOST_TARGETS) if len(names) > _MOST_TARGETS else repr(result.target)


def task_phrase(result: Result) -> str:
    if result.positive_class is not None:
        return f"classification into two classes, with {result.positive_class!r} as the positive one"
    if result.task == "classes":
        return "classification " + (
            f"into {len(result.classes)} classes" if result.classes else "of several targets"
        )
    return "regression"
