"""Why each column is not in the answer."""

from typing import NamedTuple

from featsift.store.result import Result

SET_ASIDE, REPEATS, TOO_LITTLE = "set aside", "repeats", "adds too little"
TOO_DEAR, NOT_REACHED = "too dear", "not reached in time"


class Why(NamedTuple):
    reason: str
    detail: str | None = None  # why it was set aside, or the selected column that it repeats

    def to_json(self) -> dict[str, str]:
        more = {"column" if self.reason == REPEATS else "why": self.detail} if self.detail else {}
        return {"reason": self.reason} | more


def repeats(result: Result) -> dict[str, str]:
    """For an unselected column, the selected one: it is a near copy, a substitute, or in its cluster."""
    found: dict[str, str] = {}
    substitutes = {} if result.signal is False else result.substitutes or {}
    for name in reversed(result.selected):
        found |= dict.fromkeys([*substitutes.get(name, ()), *result.cluster_of(name)], name)
    selected = set(result.selected)
    return {one: of for one, of in (found | result.repeats).items() if one not in selected}


def why_dropped(result: Result) -> dict[str, Why]:
    """One reason for each, in the search's order. A search that was cut short has not shown what they add."""
    # FUSE has no end but its budget.
    is_cut = result.stop_reason in ("max_time", "max_evals", "interrupted") and not result.own_order
    selected, usual = set(result.selected), Why(NOT_REACHED if is_cut else TOO_LITTLE)
    reasons = {name: usual for name in result.order if name not in selected}
    reasons |= dict.fromkeys(result.too_dear, Why(TOO_DEAR))
    reasons |= {name: Why(REPEATS, of) for name, of in repeats(result).items()}
    return reasons | {name: Why(SET_ASIDE, why) for name, why in result.set_aside.items()}


def by_reason(result: Result) -> dict[Why, list[str]]:
    """Those that repeat a column come first, in the order of the selected ones."""
    kinds = [REPEATS, TOO_DEAR, TOO_LITTLE, NOT_REACHED, SET_ASIDE]
    places = {name: place for place, name in enumerate(result.selected)}
    found: dict[Why, list[str]] = {}
    for name, why in why_dropped(result).items():
        found.setdefault(why, []).append(name)
    order = sorted(found, key=lambda why: (kinds.index(why.reason), places.get(why.detail or "", 0)))
    return {why: found[why] for why in order}
