"""A report as one HTML file that needs no network and runs no script. Its plots are inline SVG."""

import math
import time
from dataclasses import dataclass

import jinja2

from ascend_cli import __version__
from ascend_cli.base.output import visible
from ascend_cli.base.secrets import redact
from ascend_cli.report.document import Document, Plot, Series

_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 16, 10, 38


@dataclass(frozen=True)
class Drawing:
    width: int
    height: int
    box: tuple[int, int, int, int]
    """The edges are in the order left, top, right, bottom."""
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    lines: list[tuple[Series, list[tuple[float, float]]]]
    shaded: tuple[float, float, str] | None


def draw(plot: Plot) -> Drawing:
    width, height = (960, 170) if plot.wide else (468, 200)
    right, bottom = width - _RIGHT, height - _BOTTOM
    finite = [[(x, y) for x, y in series.points if math.isfinite(x + y)] for series in plot.series]
    xs, ys = ([0, *(point[axis] for points in finite for point in points)] for axis in (0, 1))
    x_ticks, y_ticks = _ticks(min(xs), max(xs), 10 if plot.wide else 5), _ticks(min(ys), max(ys), 4)
    last_x = max(xs) if max(xs) > x_ticks[0] else x_ticks[-1]

    def across(x: float) -> float:
        return round(_LEFT + (x - x_ticks[0]) / (last_x - x_ticks[0]) * (right - _LEFT), 1)

    def up(y: float) -> float:
        return round(bottom - (y - y_ticks[0]) / (y_ticks[-1] - y_ticks[0]) * (bottom - _TOP), 1)

    return Drawing(
        width,
        height,
        (_LEFT, _TOP, right, bottom),
        [(across(tick), f"{tick:g}") for tick in x_ticks if tick <= last_x],
        [(up(tick), f"{tick:g}") for tick in y_ticks],
        [
            (series, [(across(x), up(y)) for x, y in points])
            for series, points in zip(plot.series, finite, strict=True)
        ],
        plot.shaded and (across(plot.shaded[0]), across(min(plot.shaded[1], last_x)), plot.shaded[2]),
    )


def _ticks(low: float, high: float, count: int) -> list[float]:
    """Return about `count` round numbers that span `low` to `high`."""
    high = high if high > low else low + 1
    rough = (high - low) / count
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor >= rough)
    return [step * n for n in range(math.floor(low / step), math.ceil(high / step) + 1)]


def render_html(document: Document) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ascend_cli.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: visible(redact(value)) if type(value) is str else value,
    )
    return environment.get_template("report.html").render(
        document=document,
        draw=draw,
        kind=lambda block: type(block).__name__,
        version=__version__,
        written=time.strftime("%Y-%m-%d %H:%M:%S %Z"),
    )
