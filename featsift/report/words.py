"""The phrases that the terminal and the HTML report share."""

import math
from typing import NamedTuple

from featsift.errors import listing
from featsift.store.result import HeldOut, Period, Result, Surrogate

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
    "neg_mean_poisson_deviance": "mean Poisson deviance",
    "neg_mean_tweedie_deviance": "mean Tweedie deviance with power {}",
    "neg_mean_pinball_loss": "mean pinball loss at {}",
    "neg_mean_huber_loss": "mean Huber loss with threshold {}",
    "ndcg": "NDCG@{}",
}
_SIZE_RULES = {
    "n_features": "the size that was asked for",
    "with_size": "the size that was asked for",
    "tolerance": "the smallest subset within the tolerance of all features",
    "one_standard_error": "the smallest subset within one standard error of the best",
    "curve": "the fewest that predict about as well as the best size on held-out rows",
    "strategy": "the size that the strategy chose",
    "evidence": "as many as the evidence supports",
    "best": "the best subset found",
    "best_so_far": "the answer so far when the search was stopped",
}
_STOP_REASONS = {
    "finished": "ran to its end",
    "max_evals": "used its budget of evaluations",
    "max_time": "used its time",
    "nothing_new": "ran out of new subsets",
    "interrupted": "was interrupted",
}
MARK = "goes with the target by itself, more than chance would give any of the table's columns"
CLUSTER = "the data cannot tell these apart; the finding is that at least one of them is needed"
STABILITY_SCALE = "1: every fold chose the same; 0: no more alike than random subsets"


class TaskWords(NamedTuple):
    name: str
    goal: str = "predict {target}"
    outcome: str = "the prediction"  # what a positive coefficient raises
    linear_model: str = "least squares"  # what the model "linear" is
    pair: str = ""  # how to name a target that is made of two columns


TASKS = {
    "classes": TaskWords(
        "classification {classes}",
        outcome="each class's score",
        linear_model="L2-penalised logistic regression on standardised features",
    ),
    "regression": TaskWords("regression"),
    "survival": TaskWords("time to an event, with censoring", outcome="the hazard", pair="{!r} until {!r}"),
    "ranking": TaskWords("ranking within queries", goal="rank by {target}", outcome="the rank"),
    "unsupervised": TaskWords("no target", goal="model the features"),
}


def scoring_label(scoring: str) -> str:
    name, _, parameter = scoring.partition("@")
    return (
        _SCORINGS[name].format(parameter)
        if name in _SCORINGS
        else name.removeprefix("neg_").replace("_", " ")
    )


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


def number(value: float) -> str:
    return f"{value:,.10g}"


def interval(ends: tuple[float, float], scoring: str) -> str:
    low, high = (shown_score(end, scoring) for end in ends[:: sign(scoring)])
    return f"95% interval {low} to {high}"


def signed(gain: float) -> str:
    """A difference of scores. Above 0 is better, for a loss too."""
    gain = 0.0 if abs(gain) < 1e-12 else gain
    return "+" * (gain > 0) + (f"{gain:.4f}" if 1e-3 <= abs(gain) < 1 else shown_score(gain, ""))


def gain_or_loss(value: float, ends: tuple[float, float] | None) -> str:
    """Of a selection against another set of features, such as: loses 0.0100, 95% interval 0.0020 to 0.0180."""
    sign = -1 if value < -1e-12 else 1
    shown = [signed(sign * one).removeprefix("+" * (sign < 0)) for one in (value, *(ends or ())[::sign])]
    return f"{'gains' if sign > 0 else 'loses'} {shown[0]}" + (
        f", 95% interval {shown[1]} to {shown[2]}" if ends else ""
    )


def held_out_basis(held_out: HeldOut) -> str:
    """What a held-out score rests on."""
    folds = counted(len(held_out.fold_scores), "outer fold")
    if held_out.pooled:
        return f"from the pooled predictions of {folds}, since one alone cannot hold this score"
    if held_out.spread is None:
        return f"on {counted(held_out.test_rows, 'row')} that the search never saw"
    return f"standard deviation {held_out.spread:.2g} over {folds}"


def period(one: Period) -> str:
    return one.first if one.first == one.last else f"{one.first} to {one.last}"


def direction(coefficient: float) -> str:
    return "raises" if coefficient > 0 else "lowers" if coefficient < 0 else "none"


def ratio(coefficient: float) -> str:
    return f"{math.exp(min(coefficient, 700)):.3g}"


def outcome_phrase(result: Result) -> str:
    """What a positive coefficient raises."""
    if result.positive_class is not None:
        return f"the chance of {result.positive_class!r}"
    return TASKS[result.task].outcome


def adjusted_for(result: Result) -> str:
    """What the tests against chance took as given; empty if nothing."""
    return " and ".join(
        ["the included features"] * bool(result.included)
        + ["the rows' totals"] * result.counts
        + ["the offset"] * bool(result.design and result.design.offset)
    )


def none_passed(result: Result) -> str:
    other = "other " if result.included else ""
    return f"No {other}feature passed {_rate(result)}"


def _rate(result: Result) -> str:
    return "the false discovery rate" if result.fdr is None else f"a false discovery rate of {result.fdr:g}"


def size_phrase(result: Result) -> str:
    columns = len(result.chosen.features)
    if columns != result.size:
        return f"{counted(result.size, 'group')} ({columns:,} of {len(result.order):,} columns)"
    return f"{columns:,} of {counted(len(result.order), 'feature')}"


def is_cut_short(result: Result) -> bool:
    return result.stop_reason in ("max_evals", "max_time", "interrupted")


def is_guess(result: Result) -> bool:
    """Whether features were selected although no signal was found."""
    return result.signal is False and bool(set(result.selected) - set(result.included))


def size_reason(result: Result) -> str:
    rule = result.size_rule
    if rule == "fdr":
        included = "the included ones and " if result.included else ""
        what = result.tests and ("are needed" if result.tests.chains else "are related to the target")
        return f"{included}those that {f'{what}, at' if what else 'pass'} {_rate(result)}"
    if rule in ("evidence", "curve") and result.signal is False:
        return "only a best guess" if is_guess(result) else "only the included ones"
    if is_cut_short(result) and rule == "evidence":
        return _SIZE_RULES["best_so_far"]
    if is_cut_short(result) and rule == "one_standard_error" and len(result.front) == 1:
        return "the only size that was scored before the search stopped"
    return _SIZE_RULES[rule]


def stop_phrase(result: Result) -> str:
    return _STOP_REASONS[result.stop_reason]


def paired_target(result: Result) -> str:
    """Such as 'time' until 'death'; empty for a target that is no such pair."""
    names = result.target.split(", ")
    return TASKS[result.task].pair.format(*names) if len(names) == 2 else ""


def goal(result: Result) -> str:
    names = result.target.split(", ")  # there may be hundreds
    target = listing(names, _MOST_TARGETS) if len(names) > _MOST_TARGETS else repr(result.target)
    target = paired_target(result) or target
    return TASKS[result.task].goal.format(target=target if result.target else "the target")


def task_phrase(result: Result) -> str:
    classes = f"into {len(result.classes)} classes" if result.classes else "of several targets"
    if result.positive_class is not None:
        classes = f"into two classes, with {result.positive_class!r} as the positive one"
    return TASKS[result.task].name.format(classes=classes)


def steering(surrogate: Surrogate) -> str:
    """What the boosting surrogate and the model each did, and how well they agreed."""
    text = (
        f"a boosting surrogate scored {counted(surrogate.evaluations, 'subset')}, and the model "
        f"{surrogate.confirmed:,}; every score here is the model's. "
    )
    if surrogate.agreement is None:
        text += "How well the two agree was not measured."
    else:
        text += (
            f"On {surrogate.compared} varied subsets, the two scores correlate at {surrogate.agreement:z.2f}."
        )
    if surrogate.searched_again:
        why = "None of its proposals would do" if surrogate.agrees else "That is too little"
        return f"{text} {why}, so the model searched again by itself."
    return text + (
        "" if surrogate.agrees else " That is too little, but no time was left to search with the model."
    )
