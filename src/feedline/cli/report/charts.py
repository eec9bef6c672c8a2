"""Histograms, bars and lines, as SVG that the style sheet colours."""

from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from feedline.cli.report.markup import as_label, percent, tag
from feedline.cli.statistics import Numbers
from feedline.cli.values import show_number, show_share

HUES = 8
_BINS = 32
_MOST_BARS = 8
_MOST_POINTS = 120


def histogram(numbers: Numbers) -> Element:
    """Far outliers would squeeze all else into one bin, so they are counted beside the chart."""
    values, counts = numbers.values.astype(np.float64), numbers.counts
    low, high = numbers.bounds or (0, 0)
    inner = numbers.quantile(0.01), numbers.quantile(0.99)
    if 0 < (span := float(inner[1]) - float(inner[0])) < (float(high) - float(low)) / 2:
        low = inner[0] if float(inner[0]) - float(low) > span / 4 else low
        high = inner[1] if float(high) - float(inner[1]) > span / 4 else high
    start, end = float(low), float(high)
    width, bins = (end - start) / _BINS or 1.0, _BINS
    if (values == values.round()).all():  # Bins of unequal numbers of integers would show a comb.
        width = float(np.ceil((end - start + 1) / _BINS))
        bins = int((end - start) // width) + 1
    inside = (values >= start) & (values <= end)
    places = np.minimum((values[inside] - start) // width, bins - 1).astype(int)
    heights = np.bincount(places, counts[inside], bins).astype(int).tolist()
    chart = tag("svg.histogram", viewBox=f"0 0 {bins} 100", preserveAspectRatio="none")
    for place, height in enumerate(heights):
        if height:
            size = max(100 * height / max(heights), 1.5)
            tip = tag("title", f"{height:,} from {show_number(start + place * width)}")
            chart.append(tag("rect", tip, x=place + 0.06, y=100.0 - size, width=0.88, height=size))
    below, above = int(counts[values < start].sum()), int(counts[values > end].sum())
    least, most = map(show_number, numbers.bounds or (0, 0))
    beyond = [f"{below:,} more down to {least}"] * bool(below)
    beyond += [f"{above:,} more up to {most}"] * bool(above)
    axis = tag("div.axis", *(tag("span", show_number(end)) for end in (low, high)))
    return tag("div", chart, axis, tag("div.rest", ", ".join(beyond)) if beyond else None)


def bars(
    counts: Sequence[tuple[str, int]], total: int, most: int = _MOST_BARS, full: int = 0
) -> Element:
    """Each name's share of `total`. Past `most` of them, the rest are one row.

    A bar of the whole width stands for `full`, or else for the largest count.
    """
    rows = list(counts)
    if len(rows) > most:
        rows, rest = rows[: most - 1], rows[most - 1 :]
        others = sum(count for _, count in rest)
        last = tag("div.rest", f"{len(rest):,} more: {show_share(others / total)}")
    else:
        last = None
    longest = full or max(count for _, count in rows) or 1
    chart = tag("div.bars")
    for name, count in rows:
        chart.append(tag("span.name", as_label(name, 60), title=as_label(name)))
        chart.append(_meter(count / longest))
        chart.append(tag("span.share", show_share(count / total), title=f"{count:,}"))
    return tag("div", chart, last)


def _meter(share: float) -> Element:
    return tag("svg.meter", tag("rect", width=percent(share), height="100%", rx=2))


def lines(steps: NDArray[Any]) -> Element:
    """One line for each column of `[steps, columns]`, all on one scale."""
    points = steps[evenly(len(steps), _MOST_POINTS)].astype(np.float64)
    finite = points[np.isfinite(points)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0, 0)
    heights = 96 - 92 * (points - low) / (high - low) if high > low else points * 0 + 50
    box = f"0 0 {max(len(points) - 1, 1)} 100"
    chart = tag("svg.lines", viewBox=box, preserveAspectRatio="none")
    for number, column in enumerate(heights.T):
        path = " ".join(f"{x},{y:.0f}" for x, y in enumerate(column) if np.isfinite(y))
        chart.append(tag(f"polyline.hue{number % HUES}", points=path))
    return chart


def evenly(length: int, most: int) -> list[int]:
    """Up to `most` positions, with the first and the last among them."""
    positions: list[int] = (
        np.linspace(0, length - 1, min(length, most)).round().astype(int).tolist()
    )
    return positions
