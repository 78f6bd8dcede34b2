"""Cox's proportional hazards model (Cox 1972), as a scikit-learn estimator."""

import warnings
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import optimize, sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.sparsefuncs import mean_variance_axis
from sklearn.utils.validation import check_is_fitted, validate_data

from featsift.data.dataset import checked_weights
from featsift.data.target import as_survival
from featsift.errors import InputError
from featsift.stats.concordance import concordance
from featsift.stats.cox_likelihood import (
    DIVERGED,
    RiskSets,
    hazards_at,
    maximise,
    ordered_design,
    risk_sets,
)

PRECISION = 1e-6  # of the last Newton step, which leaves an error of about its square
MOST_NEWTON_COLUMNS = 400


class Cox(BaseEstimator):
    """Cox regression with an L2 penalty. The target is a structured array of (event, time).

    Parameters
    ----------
    alpha : float, default=0.1
        `alpha / 2 * |coef|²` is taken from the log partial likelihood. The default hardly moves the coefficients
        of standardised columns, and keeps them finite under separation or with more columns than events.
    ties : "breslow" or "efron", default="breslow"
        How events at one time are handled. Under Breslow's method, a weight of 2 is the same as two rows.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        Log hazard ratios.
    n_features_in_ : int
        The number of columns seen by `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` was a frame whose labels are all text.
    """

    def __init__(self, alpha: float = 0.1, ties: str = "breslow") -> None:
        self.alpha = alpha
        self.ties = ties

    def check_parameters(self) -> None:
        if not (isinstance(self.alpha, Real) and 0 <= float(self.alpha) < np.inf):
            raise InputError(f"The Cox model's alpha is {self.alpha!r}. Give a number, zero or more.")
        if self.ties not in ("breslow", "efron"):
            raise InputError(f"The Cox model's ties is {self.ties!r}. Give 'breslow' or 'efron'.")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.check_parameters()
        X, target = validate_data(self, X, accept_sparse="csr", dtype=np.float64), as_survival(y)
        if len(target) != X.shape[0]:
            raise InputError(f"y has {len(target)} rows, but X has {X.shape[0]}. Give one value a row.")
        sets = risk_sets(target, checked_weights(sample_weight, len(target)), self.ties == "efron")
        if not len(sets.first):
            raise InputError("These rows hold no event, so a Cox model cannot be fitted to them.")
        solve = _by_newton if min(X.shape) <= MOST_NEWTON_COLUMNS else _by_lbfgs
        self.coef_, converged = solve(sets, X, float(self.alpha))
        if not converged:
            warnings.warn(
                "The Cox model did not converge. If some columns order the events perfectly, their coefficients "
                "are infinite: raise alpha.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Each row's risk, `X @ coef_`: the higher, the sooner its event is expected."""
        check_is_fitted(self)
        return validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False) @ self.coef_

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Harrell's concordance index."""
        return concordance(y, self.predict(X), sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        return tags


def _by_newton(sets: RiskSets, X: Any, alpha: float) -> tuple[np.ndarray, bool]:
    design, basis = ordered_design(sets, X.toarray() if sparse.issparse(X) else X), None
    if len(design) > design.shape[1]:  # a ridge solution lies in the span of the rows
        basis, design = np.linalg.qr(design)
    coef = np.zeros(len(design))
    status = maximise(sets, np.ascontiguousarray(design), coef, alpha, np.empty(0), PRECISION)
    return coef if basis is None else basis @ coef, status != DIVERGED


def _by_lbfgs(sets: RiskSets, X: Any, alpha: float) -> tuple[np.ndarray, bool]:
    """For a table both tall and wide, whose information matrix would cost too much."""
    deaths, residuals = sets.events.sum(), np.zeros(X.shape[0])
    variances = mean_variance_axis(X, axis=0)[1] if sparse.issparse(X) else X.var(axis=0)
    scales = np.sqrt(variances + alpha / deaths)
    scales[scales == 0] = 1.0

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        coef = scaled / scales
        value, hazards = hazards_at(sets, X @ coef)
        residuals[sets.order] = hazards.residuals
        return (alpha / 2 * coef @ coef - value) / deaths, (alpha * coef - X.T @ residuals) / scales / deaths

    options = {"maxiter": 2000, "ftol": 0.0, "gtol": 1e-9, "maxcor": 30}
    found = optimize.minimize(loss, np.zeros(X.shape[1]), jac=True, method="L-BFGS-B", options=options)
    return found.x / scales, bool(np.abs(found.jac).max() < 1e-5)
