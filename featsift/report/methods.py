"""A paragraph for the methods of a paper. It states only what the Result records as done."""

from statistics import fmean

from featsift.data.correlation import NEAR_COPY
from featsift.errors import listing
from featsift.printing import command_line
from featsift.report import facts, tested, words
from featsift.report.words import counted, shown_score
from featsift.store.result import FoldLayout, HeldOut, Result

_MOST_NAMES = 20
_MODELS = {
    "knn": "a nearest-neighbour model on standardised features",
    "ridge": "ridge regression on standardised features",
    "logistic": words.TASKS["classes"].linear_model,
    "lda": "linear discriminant analysis",
    "naive-bayes": "Gaussian naive Bayes",
    "svm": "a support vector machine with a Gaussian kernel",
    "forest": "a random forest",
    "boosting": "histogram gradient boosting",
    "pls": "partial least squares",
    "cox": "L2-penalised Cox regression on standardised features",
}
_STRATEGIES = {
    "guided": "Features were eliminated by their importance to the model, and then exchanged for others",
    "forward": "Features were added one at a time by forward selection",
    "backward": "Features were removed one at a time by backward elimination",
    "exhaustive": "Subsets were enumerated",
}


_PROPOSERS = {
    "elastic net": "their entry into an elastic-net path on normal scores",
    "stepwise": "stepwise least squares",
    "trees": "a stepwise search on a small gradient-boosted surrogate, after a screen for interactions",
    "prewhitened": "forward stepwise least squares on the prewhitened series",
    "neighbours": "elimination with kernel ridge regression, from a shortlist of several rankers",
}


def paragraph(result: Result) -> str:
    sentences = [*_data(result), *_search(result), *_answer(result)]
    if result.held_out:
        sentences += _assessment(result, result.held_out)
    elif result.selected:
        how = "by nested cross-validation" if result.curve else "on held-out rows"
        sentences.append(f"Performance was not assessed {how}.")
    if found := result.coefficients:
        rows = counted(found.rows, "row") if found.rows < result.rows else "all rows"
        fit = "penalised fit" if found.penalised else "fit"
        sentences.append(f"Coefficients are from a {fit} on {rows}, and are not corrected for the selection.")
    if result.drift is not None and result.selected:
        sentences.append(
            "The selected features were tested for drift between periods (population stability index of at "
            "least 0.1, and Pearson's test with Bonferroni's correction)."
        )
    return " ".join([*sentences, f"The random seed was {result.seed}."])


def _data(result: Result) -> list[str]:
    design, tool = result.design or FoldLayout(), f"featsift {result.versions.get('featsift', '')}".strip()
    rows = counted(result.rows, "row") + (f" in {counted(design.groups, 'group')}" if design.groups else "")
    rows += f", with {counted(design.events, 'event')}" if design.events else ""
    sentences = [
        f"Features were selected with {tool} from a table of {counted(result.features, 'feature')} and {rows}.",
        f"The task was to {words.goal(result)} ({words.task_phrase(result)}).",
    ]
    if 0 < len(result.class_sizes) <= _MOST_NAMES:
        sizes = ", ".join(
            f"{size:,} {one!r}" for one, size in zip(result.classes, result.class_sizes, strict=True)
        )
        sentences.append(
            f"The rows{' of the sample' * (sum(result.class_sizes) != result.rows)} were {sizes}."
        )
    if result.set_aside:
        verb = "was" if len(result.set_aside) == 1 else "were"
        sentences.append(f"Before that, {counted(len(result.set_aside), 'column')} {verb} set aside.")
    if design.weighted:
        sentences.append("The rows were weighted.")
    if design.offset:
        sentences.append("Every fit and prediction included an offset.")
    if result.included:
        sentences.append(f"Every subset included {listing(result.included, _MOST_NAMES)}.")
    return sentences


def _search(result: Result) -> list[str]:
    sentences = []
    if result.stages:
        steps = [f"{one.name} ({one.n_in:,} to {counted(one.n_out, 'column')})" for one in result.stages]
        sentences.append(f"Before the search, the table passed through {'; '.join(steps)}.")
    how = _STRATEGIES.get(result.strategy, f"Subsets were searched by the strategy {result.strategy!r}")
    how = f"Features were ordered by {_PROPOSERS[result.proposer]}" if result.proposer else how
    plan = f" (featsift's automatic plan: {command_line(result.plan)})" if result.plan else ""
    model = (_MODELS | {"linear": words.TASKS[result.task].linear_model}).get(result.model, result.model)
    model += f", chosen automatically ({result.model_reason})" if result.model_reason else ""
    scored = f"{words.scoring_label(result.scoring)} in {_folds(result.n_folds, result.design)}"
    if by_tests := tested.sentences(result):
        sentences += [*by_tests, f"The model was {model}{plan}."]
        is_aside = result.size_rule != "tolerance"
        sentences.append(f"It was scored by {scored}{', which had no part in the selection' * is_aside}.")
    else:
        sentences += [f"{how}{plan}.", f"The model was {model}.", f"Subsets were scored by {scored}."]
    if result.proposer and result.model_reason and result.model != "knn":
        sentences.append("Its settings were set by the numbers of features and rows.")
    if result.curve and result.expected_score is not None:
        sentences.append(
            "The ordering was repeated on each fold's training rows, and its prefixes were scored on that fold's test "
            f"rows. The expected score, {shown_score(result.expected_score, result.scoring)}, is corrected for the "
            "choice among them."
        )
    if result.surrogate and not result.surrogate.searched_again:
        sentences.append(
            f"A small gradient-boosted surrogate steered the search by its cross-validated loss, and the model "
            f"scored {counted(result.surrogate.confirmed, 'subset')} that it proposed."
        )
    if result.rows_searched:
        sentences.append(f"The selection used a sample of {counted(result.rows_searched, 'row')}.")
    if result.max_cost is not None:
        sentences.append(f"The features could cost at most {words.number(result.max_cost)} together.")
    if words.is_cut_short(result):
        sentences.append(f"The search {words.stop_phrase(result)} before it had ended.")
    return sentences


def _folds(count: int, design: FoldLayout | None) -> str:
    rules = ["whole groups"] if design and design.whole_groups else []
    rules += ["training on earlier rows only"] if design and design.periods else []
    rules += [f"a gap of {counted(design.gap, 'time')}"] if design and design.gap else []
    return f"{count}-fold cross-validation" + (f" with {' and '.join(rules)}" if rules else "")


def _answer(result: Result) -> list[str]:
    if facts.nothing_passed(result):
        sentences = [f"{words.none_passed(result)}."]
    else:
        sentences = [f"The selection kept {words.size_phrase(result)}, {words.size_reason(result)}."]
    if result.signal is not None:
        beyond = f", given {words.adjusted_for(result)}" if words.adjusted_for(result) else ""
        stronger = "stronger" if result.signal else "no stronger"
        sentences.append(
            f"The association with the target was {stronger} than is expected by chance{beyond}."
        )
    return sentences


def _assessment(result: Result, held_out: HeldOut) -> list[str]:
    scoring, count = result.scoring, len(held_out.fold_scores)
    if held_out.kind == "holdout":
        later = "later " if held_out.design and held_out.design.periods else ""
        rows = counted(held_out.test_rows, f"{later}row")
        sentences = [
            f"The model was then fitted on the selection, and scored on {rows} that had no part in it."
        ]
    else:
        folds = _folds(-(-count // held_out.repeats), held_out.design)
        if held_out.cut_short:
            folds = f"{counted(count, 'fold')} of a cross-validation"
        elif held_out.repeats > 1:
            folds += f", repeated {held_out.repeats} times"
        sentences = [f"Performance was estimated by repeating the whole selection inside {folds}."]
    mean = "pooled" if held_out.pooled else "mean" if count > 1 else ""
    name = " ".join(filter(None, [mean, "held-out", words.scoring_label(scoring)]))
    interval = f" ({words.interval(held_out.interval, scoring)})" if held_out.interval else ""
    sentences.append(f"The {name} was {shown_score(held_out.score, scoring)}{interval}.")
    sentences += [
        f"With {one.what} it was {shown_score(one.score, scoring)} (the selection {one.gain})."
        for one in facts.baselines(held_out)
        if one.gain
    ]
    if held_out.interval and count > 1 and not held_out.pooled:
        sentences.append("Intervals are by the corrected resampled t method (Nadeau and Bengio, 2003).")
        if held_out.widened:
            sentences.append("That of the score was widened to allow for the sampling error of the rows.")
    elif held_out.interval:
        units = "groups" if held_out.design and held_out.design.groups else "rows"
        sentences.append(f"Intervals are t intervals, from resampling random blocks of the held-out {units}.")
    if shuffled := held_out.permutation_scores:
        sentences.append(
            f"With the labels shuffled, the mean of {counted(len(shuffled), 'such assessment')} was "
            f"{shown_score(fmean(shuffled), scoring)} (p = {held_out.p_value:.2g})."
        )
    if (stability := facts.stability(held_out, result)) is not None:
        counted_by = ", with overlapping clusters counted as one," * bool(
            result.tests and result.tests.chains
        )
        if facts.counts_groups(held_out):
            counted_by = f", with features that correlate by at least {NEAR_COPY} counted as one,"
        sentences.append(
            f"The stability of the selection{counted_by} was {stability:.2f} (Nogueira et al., 2018)."
        )
    return sentences + ([held_out.cut_short] if held_out.cut_short else [])
