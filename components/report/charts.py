"""Charts as inline SVG. Each is drawn at a phone's width, so its text stays legible when a grid scales it."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

WIDTH = 360
COLORS = 10  # the classes c0 to c9 of style.css

Points = Sequence[Sequence[float]]  # (x, y) pairs


def tag(name: str, /, *children: Any, **attributes: Any) -> Markup:
    """An element with its text and attributes escaped. Write `class_`, and `text_anchor` for text-anchor."""
    pairs = Markup().join(
        Markup(' {}="{}"').format(key.strip("_").replace("_", "-"), f"{x:.1f}" if isinstance(x, float) else x)
        for key, x in attributes.items()
    )
    return Markup("<{0}{1}>{2}</{0}>").format(name, pairs, Markup().join(children))


def figure(
    title: str, height: float, shapes: Iterable[Markup], key: Mapping[str, str] | None = None
) -> Markup:
    """A titled drawing. `key` maps the names in its legend to color classes."""
    drawing = tag("svg", *shapes, viewBox=f"0 0 {WIDTH} {height}", role="img", aria_label=title)
    entries = [tag("li", tag("i", class_=color), name) for name, color in (key or {}).items()]
    return tag("figure", tag("figcaption", title), drawing, tag("ul", *entries, class_="key") if key else "")


def line_chart(title: str, lines: Mapping[str, Points], percent: bool = False, whole: bool = False) -> Markup:
    """Named curves over the steps. Empty ones are left out; with none left, so is the chart.

    With `whole`, the y axis runs from 0 to 1, so that noise looks small.
    """
    colors = {name: f"c{index % COLORS}" for index, name in enumerate(lines) if len(lines[name])}
    if not colors:
        return Markup()
    xs, ys = np.concatenate([lines[name] for name in colors]).T
    x = _Axis(max(0, xs.min() - (xs.min() == xs.max())), max(1, xs.max()), 46, WIDTH - 22)
    y = _Axis.around(np.array([0, 1]) if whole else ys, 176, 8, percent)
    shapes = _frame(x, y, "step", {tick: f"{tick:,.0f}" for tick in x.ticks(1)}, percent)
    for name, color in colors.items():
        points = lines[name]
        line = tag("polyline", points=_path(x, y, points))
        dots = [tag("circle", cx=x(a), cy=y(b), r=2.5) for a, b in points] if len(points) <= 12 else []
        shapes.append(tag("g", tag("title", name), line, *dots, class_=color))
    return figure(title, 212, shapes, colors if len(lines) > 1 else None)


def tradeoff(title: str, curve: Sequence[Mapping[str, Any]], share: float, chosen: Points) -> Markup:
    """Recall against false alarms, in its 95% band, with the required `share` and the `chosen` point."""
    x, y = _Axis(0, 1, 46, WIDTH - 22), _Axis(0, 1, 176, 8)
    ticks = {tick: _label(tick) for tick in x.ticks()}
    shapes = _frame(x, y, "false alarms, as a share of the other images", ticks)
    rows = np.array([(each["false_alarms"], each["recall"], *each["interval"]) for each in curve])
    shapes.append(tag("polygon", points=_path(x, y, [*rows[:, [0, 2]], *rows[::-1, [0, 3]]]), class_="c0"))
    shapes.append(tag("polyline", points=_path(x, y, rows[:, :2]), class_="c0"))
    shapes.append(tag("line", x1=x(0), x2=x(1), y1=y(share), y2=y(share), class_="c1 output"))
    shapes += [tag("circle", cx=x(a), cy=y(b), r=5, class_="c2") for a, b in chosen]
    key = {"recall, with 95% bounds": "c0", "required": "c1"} | ({"the export": "c2"} if chosen else {})
    return figure(title, 212, shapes, key)


def latency_plot(
    title: str, points: Sequence[tuple[float, float, str, str]], colors: Mapping[str, str], named: bool = True
) -> Markup:
    """Each (milliseconds, share, group, name) as a dot with its name. The x axis is logarithmic."""
    xs, ys = np.array([point[:2] for point in points]).T
    x = _Axis(math.log(xs.min() / 1.5), math.log(xs.max() * 1.5), 46, WIDTH - 22)
    y = _Axis.around(ys, 176, 16, percent=True)
    ticks = (factor * 10.0**power for power in range(-3, 5) for factor in (1, 2, 5))
    shown = {math.log(tick): f"{tick:g}" for tick in ticks if x.low <= math.log(tick) <= x.high}
    shapes = _frame(x, y, "ms an image", shown)
    for a, b, group, name in points:
        dot = tag("circle", cx=x(math.log(a)), cy=y(b), r=4)
        label = tag("text", name, x=x(math.log(a)) + 6, y=y(b) - 3) if named else ""
        shapes.append(tag("g", tag("title", name), dot, label, class_=colors[group]))
    return figure(title, 212, shapes, {point[2]: colors[point[2]] for point in points})


def scatter(title: str, groups: Mapping[str, Points], frame: Points, colors: Mapping[str, str]) -> Markup:
    """Groups of points without axes. Plots with one `frame`, the points that must fit, share their scale."""
    (left, bottom), (right, top) = np.min(frame, 0) - 1e-6, np.max(frame, 0) + 1e-6
    x, y = _Axis(left, right, 10, WIDTH - 10), _Axis(bottom, top, 290, 10)
    dots = [
        (index / len(points), tag("circle", cx=x(a), cy=y(b), r=2.6, class_=colors[name]))
        for name, points in groups.items()
        for index, (a, b) in enumerate(points)
    ]
    # The groups take turns, or the last would hide the others wherever they overlap.
    cloud = tag("g", *(dot for _, dot in sorted(dots)), class_="cloud")
    border = tag("rect", x=0.5, y=0.5, width=WIDTH - 1, height=299, rx=6, class_="rule")
    return figure(title, 300, [border, cloud], {name: colors[name] for name in groups if len(groups[name])})


def interval_plot(title: str, rows: Mapping[str, Sequence[float]]) -> Markup:
    """A dot and a bar for each name, from its (share, low, high)."""
    if not rows:
        return Markup()
    x = _Axis.around(np.ravel(list(rows.values())), 130, WIDTH - 20, percent=True)
    bottom = 22 * len(rows) + 4
    shapes = []
    for tick in x.ticks():
        shapes.append(tag("line", x1=x(tick), x2=x(tick), y1=0, y2=bottom, class_="rule"))
        shapes.append(tag("text", _label(tick), x=x(tick), y=bottom + 14, text_anchor="middle"))
    for index, (name, (value, low, high)) in enumerate(rows.items()):
        y, short = 22 * index + 13, name if len(name) <= 20 else name[:19] + "…"
        hint = tag("title", f"{name}: {_label(value)} ({_label(low)} to {_label(high)})")
        marks = tag("line", x1=x(low), x2=x(high), y1=y, y2=y), tag("circle", cx=x(value), cy=y, r=4)
        label = tag("text", short, x=x.start - 8, y=y + 4, text_anchor="end")
        shapes.append(tag("g", hint, label, *marks, class_="c0"))
    return figure(title, bottom + 20, shapes)


@dataclasses.dataclass(frozen=True)
class _Axis:
    """Maps values from `low` to `high` onto pixels from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float

    @classmethod
    def around(cls, values: np.ndarray, start: float, end: float, percent: bool) -> "_Axis":
        """The axis between the round numbers that enclose `values`."""
        low, high = float(values.min()), float(values.max())
        if (missing := max(abs(high), 0.1) / 100 - (high - low)) > 0:  # a flat curve has no range of its own
            low, high = low - missing, high + missing
        if percent and values.min() >= 0 and values.max() <= 1:
            low, high = max(low, 0), min(high, 1)
        step = _round_step(high - low)
        return cls(math.floor(low / step) * step, math.ceil(high / step) * step, start, end)

    def __call__(self, value: float) -> float:
        return float(self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start))

    def ticks(self, least_step: float = 0) -> list[float]:
        step = max(_round_step(self.high - self.low), least_step)
        first, last = math.ceil(self.low / step - 1e-6), math.floor(self.high / step + 1e-6)
        return [index * step for index in range(first, last + 1)]


def _frame(
    x: _Axis, y: _Axis, x_label: str, x_ticks: Mapping[float, str], percent: bool = True
) -> list[Markup]:
    """The x axis's name and numbers, and the y axis's rules and numbers."""
    shapes = [tag("text", x_label, x=x((x.low + x.high) / 2), y=208, text_anchor="middle")]
    for tick in y.ticks():
        shapes.append(tag("line", x1=x.start, x2=x.end, y1=y(tick), y2=y(tick), class_="rule"))
        shapes.append(tag("text", _label(tick, percent), x=x.start - 6, y=y(tick) + 4, text_anchor="end"))
    return shapes + [tag("text", text, x=x(at), y=193, text_anchor="middle") for at, text in x_ticks.items()]


def _path(x: _Axis, y: _Axis, points: Iterable[Sequence[float]]) -> str:
    return " ".join(f"{x(a):.1f},{y(b):.1f}" for a, b in points)


def _round_step(span: float) -> float:
    """1, 2 or 5 times a power of ten, for at most five steps in `span`."""
    power = 10 ** math.floor(math.log10(span / 5))
    return next(factor * power for factor in (1, 2, 5, 10) if span <= 5.001 * factor * power)


def _label(value: float, percent: bool = True) -> str:
    return f"{100 * value:.4g}%" if percent else f"{value:.4g}"
