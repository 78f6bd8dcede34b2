"""The models that can be asked for by name. Listing them imports none."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from featsift.errors import InputError
from featsift.registry import Entry, Registry

if TYPE_CHECKING:
    from featsift.data.target import Target

MODELS: Registry[Any] = Registry(
    "model",
    __package__,
    [
        Entry("knn", "named:knn", "5 nearest neighbours; sees interactions."),
        Entry("linear", "named:linear", "Least squares; for classes, logistic regression."),
        Entry("ridge", "named:ridge", "Least squares with an L2 penalty, for classes or regression."),
        Entry("logistic", "named:logistic", "Logistic regression with an L2 penalty; classes only."),
        Entry("lda", "named:lda", "Linear discriminant analysis; classes only."),
        Entry("naive-bayes", "named:naive_bayes", "Gaussian naive Bayes; classes only."),
        Entry("svm", "named:svm", "Support vector machine with a Gaussian kernel."),
        Entry("forest", "named:forest", "Random forest of 100 trees."),
        Entry("boosting", "named:boosting", "Histogram gradient boosting, by scikit-learn."),
        Entry("lightgbm", "named:lightgbm", "LightGBM; needs the extra lightgbm."),
        Entry("xgboost", "named:xgboost", "XGBoost; needs the extra xgboost."),
        Entry("catboost", "named:catboost", "CatBoost with 200 trees; needs the extra catboost."),
        Entry("pls", "named:pls", "Partial least squares, components tuned in each fold; regression only."),
        Entry("cox", "named:cox", "Cox regression with a small L2 penalty; survival only."),
    ],
)

# The models that can do one task only.
ONLY_TASK = {
    "logistic": "classes",
    "lda": "classes",
    "naive-bayes": "classes",
    "pls": "regression",
    "cox": "survival",
}


def named_model(name: str, target: "Target") -> Any:
    """An unfitted Pipeline: the classifier, regressor or ranker of that name, as the target needs."""
    with explaining_libraries():
        return MODELS.create(name, task=target.task)


@contextmanager
def explaining_libraries() -> Iterator[None]:
    """Around an import. The wheels of LightGBM and XGBoost may need the system's OpenMP library."""
    try:
        yield
    except (OSError, ValueError) as error:  # XGBoost raises a ValueError of its own
        if not (
            found := re.search(
                r"libg?omp\.(?:so[.\d]*\d|so|dylib)", str(error).rpartition("Error message")[2]
            )
        ):
            raise
        raise InputError(
            f"The model needs the system's OpenMP library, {found[0]}, which is missing. Install it: apt install "
            "libgomp1, dnf install libgomp, or brew install libomp."
        ) from None
