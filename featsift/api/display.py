"""How results show themselves in a notebook. The report is imported only when one is shown."""

from collections.abc import Callable
from typing import Any

from featsift.store import result


class ShownSearch:
    """Once fitted, the answer instead of scikit-learn's diagram. Goes left of `BaseEstimator`."""

    @property
    def _repr_html_(self) -> Callable[[], str]:  # a property, as in scikit-learn
        if not hasattr(self, "_selection"):
            return super()._repr_html_  # type: ignore[misc]
        from featsift.report.page import search_fragment

        return lambda: search_fragment(self._selection.result)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not hasattr(self, "_selection"):
            return super()._repr_mimebundle_(**options)  # type: ignore[misc]
        return {"text/plain": repr(self), "text/html": self._repr_html_()}


class HeldOut(result.HeldOut):
    """What `assess` returns."""

    def _repr_html_(self) -> str:
        from featsift.report.page import held_out_fragment

        return held_out_fragment(self)
