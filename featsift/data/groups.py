"""Knowing a group again in another table, which may spell its label otherwise."""

import re
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

_NUMBER = re.compile(r"[-+]?\d{1,28}(\.0*|\.\d+e\+\d\d)?")  # whole, or as a large float is printed
_MIDNIGHT = re.compile(r"[ t]00:00(:00(\.0+)?)?$")


def group_keys(labels: Any) -> frozenset[str]:
    return frozenset(map(_key, _distinct(labels)[1]))


def in_groups(labels: Any, keys: frozenset[str]) -> np.ndarray:
    """For each label, whether it is among the `group_keys`. A missing one is not."""
    codes, distinct = _distinct(labels)
    return np.array([*(_key(label) in keys for label in distinct), False])[codes]


def _distinct(labels: Any) -> tuple[np.ndarray, list[Any]]:
    codes, distinct = pd.factorize(pd.Series(labels))
    return codes, distinct.tolist()


def _key(label: Any) -> str:
    """The same for 7, 7.0 and 007, and in any letter case. A false match costs some rows; a missed one leaks."""
    text = _MIDNIGHT.sub("", str(label).strip().casefold())
    return str(Decimal(text).normalize()) if _NUMBER.fullmatch(text) else text
