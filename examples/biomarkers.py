"""A biomarker panel: at most ten features out of 20,000 genes, from 100 samples of 70 patients.

Three genes are planted, each with a co-expressed twin. Age and sex are always in the model.

    python examples/biomarkers.py [--genes 20000] [--permutations 5] [--report panel.html]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from featsift import FeatureSearch, Ranker, assess, report

PLANTED = [("gene00007", "gene00107"), ("gene00042", "gene00142"), ("gene00088", "gene00188")]


def make_cohort(n_genes: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The samples of one patient resemble each other, so folds must keep them together."""
    rng = np.random.default_rng(0)
    patient = np.r_[np.arange(70), rng.choice(70, 30, replace=False)]
    levels = 0.8 * rng.normal(size=(70, n_genes))[patient] + 0.6 * rng.normal(size=(100, n_genes))
    X = pd.DataFrame(levels, columns=[f"gene{number:05}" for number in range(n_genes)])
    # The outcome follows the sum of the planted genes, and only clear cases are enrolled.
    markers = rng.normal(size=(200, len(PLANTED)))
    markers = markers[abs(markers.sum(axis=1)) > 0.5][:70]
    ill = markers.sum(axis=1) > 0
    for (gene, twin), level in zip(PLANTED, markers.T, strict=True):
        X[gene] = level[patient] + 0.1 * rng.normal(size=100)
        X[twin] = X[gene] + 0.05 * rng.normal(size=100)
    X["age"] = (60 + 3 * ill + 10 * rng.normal(size=70)).round()[patient]
    X["sex"] = rng.integers(0, 2, 70)[patient]
    return X, np.where(ill, "relapse", "none")[patient], patient


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--genes", type=int, default=20_000, help="at least 200")
    parser.add_argument("--permutations", type=int, default=5)
    parser.add_argument("--report", type=Path, help="write the HTML report here")
    options = parser.parse_args()

    X, y, patient = make_cohort(options.genes)
    search = FeatureSearch(
        "logistic", strategy="forward", stages=Ranker("anova", k=300), max_features=10, include=["age", "sex"]
    ).fit(X, y, groups=patient)
    held_out = assess(search, X, y, groups=patient, permutations=options.permutations)
    shuffled = np.mean(held_out.permutation_scores)

    print(f"Held-out AUC by patient: {held_out.score:.3f} (standard deviation {held_out.spread:.3f})")
    print(f"Age and sex alone: {held_out.forced_score:.3f}. Shuffled labels: {shuffled:.3f}.")
    print(f"The search's own score, {search.score_:.3f}, is optimistic.\n")
    print(f"{'Feature':<12}Chosen  Substitutes")
    for name, substitutes in search.substitutes_.items():
        print(f"{name:<12}{held_out.frequencies.get(name, 0):>6.0%}  {', '.join(substitutes)}")
    if options.report:
        options.report.write_text(report.to_html(search, held_out), encoding="utf-8")

    found = [{name, *substitutes} for name, substitutes in search.substitutes_.items()]
    if not all(any(set(pair) <= one for one in found) for pair in PLANTED):
        raise SystemExit("A planted gene is not in the panel, or its twin is not its substitute.")
    if held_out.score < 0.8 or abs(shuffled - 0.5) > 0.15:
        raise SystemExit("The held-out AUC should be high, and that of shuffled labels near 0.5.")
    print("\nFound the three planted genes, each with its twin as a substitute.")


if __name__ == "__main__":
    main()
