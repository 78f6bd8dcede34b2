"""The drawing of a run's graph: the table, its stages, the search."""

from collections import defaultdict
from typing import NamedTuple

from featsift.report import words
from featsift.report.plots import BLUE, GREY, ORANGE, PALE, PLAIN, WIDTH, Plot, shortened
from featsift.store.result import Result

_ROW_INCHES, _COLUMN_INCHES = 0.75, 1.75
_TABLE, _SEARCH = "", "search"  # ids; a stage's is made of its place in the graph


class _Box(NamedTuple):
    id: str
    after: list[str]
    text: str
    colour: str


def _nodes(result: Result) -> list[_Box]:
    """The table, the stages and the search, each after its inputs."""

    def text(name: str, n_in: int, n_out: int, seconds: float) -> str:
        return f"{shortened(name)}\n{n_in:,} → {n_out:,}, {words.duration(seconds)}"

    shape = f"{words.counted(result.rows, 'row')}, {words.counted(result.features, 'column')}"
    search = text(result.strategy, len(result.candidates), len(result.selected), result.search_seconds)
    boxes = [_Box(_TABLE, [], f"table\n{shape}", GREY)]
    for one in result.stages:
        boxes.append(_Box(one.id, one.after, text(one.name, one.n_in, one.n_out, one.seconds), BLUE))
    return [*boxes, _Box(_SEARCH, [boxes[-1].id], search, ORANGE)]


def _places(nodes: list[_Box]) -> dict[str, tuple[float, int]]:
    """A node is one row below its lowest input. Each further branch of a fork opens a lane to the right."""
    places: dict[str, tuple[float, int]] = {}
    n_followers: dict[str, int] = defaultdict(int)
    n_lanes = 1
    for node in nodes:
        row = max((places[one][1] + 1 for one in node.after), default=0)
        lane = min((places[one][0] for one in node.after), default=0)
        if len(node.after) == 1 and n_followers[node.after[0]]:
            lane, n_lanes = n_lanes, n_lanes + 1
        places[node.id] = lane, row
        for one in node.after:
            n_followers[one] += 1
    for node in nodes:  # what every path goes through stands in the middle
        row = places[node.id][1]
        passed = any(places[one][1] < row < places[other.id][1] for other in nodes for one in other.after)
        if not passed and [place[1] for place in places.values()].count(row) == 1:
            places[node.id] = (n_lanes - 1) / 2, row
    return places


def stages(result: Result) -> Plot:
    nodes = _nodes(result)
    places = _places(nodes)
    n_lanes, n_rows = (max(along) + 1 for along in zip(*places.values(), strict=True))
    figure = Plot(figsize=(max(WIDTH, n_lanes * _COLUMN_INCHES), n_rows * _ROW_INCHES))
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-0.5, n_lanes - 0.5), ylim=(n_rows - 0.5, -0.5))
    axes.set_axis_off()
    boxes = {}
    for node in nodes:
        box = {"boxstyle": "round,pad=0.4", "facecolor": PALE, "edgecolor": node.colour}
        boxes[node.id] = axes.text(
            *places[node.id], node.text, ha="center", va="center", size=9, bbox=box, **PLAIN
        )
        for source in node.after:
            ends = {"patchA": boxes[source].get_bbox_patch(), "patchB": boxes[node.id].get_bbox_patch()}
            skips = places[node.id][1] - places[source][1] > 1 and places[node.id][0] == places[source][0]
            arrow = {"arrowstyle": "->", "color": GREY, "connectionstyle": f"arc3,rad={1.4 * skips}"}
            axes.annotate("", places[node.id], places[source], arrowprops=arrow | ends)
    return figure
