"""One card for each feature, with the chart that suits its values."""

from xml.etree.ElementTree import Element

from rich.filesize import decimal

from feedline.cli.profile import Feature
from feedline.cli.report.charts import bars, histogram
from feedline.cli.report.hints import Hints
from feedline.cli.report.markup import tag
from feedline.cli.statistics import Numbers, Strings
from feedline.cli.values import as_text, show_number, show_share, show_value
from feedline.wording import counted

_FEW_NUMBERS = 8
_LABEL_BARS = 20


def is_label(feature: Feature, hints: Hints) -> bool:
    """Whether the feature is a class whose values were all counted."""
    statistics = feature.column and feature.column.statistics
    if not statistics or not statistics.is_exact or not hints.is_label(feature.key):
        return False
    if isinstance(statistics, Strings):
        return statistics.content == "text"
    return statistics.is_integer and statistics.total > 0


def label_card(feature: Feature, hints: Hints) -> Element:
    statistics = feature.column and feature.column.statistics
    counts: list[tuple[str, int]] = []
    unseen = 0
    if isinstance(statistics, Strings):
        counts = _string_counts(statistics)
    elif statistics:
        found = dict(zip(statistics.values.tolist(), statistics.counts.tolist(), strict=True))
        counts = [(hints.class_name(feature.key, label), count) for label, count in found.items()]
        unseen = len(set(range(len(hints.class_names.get(feature.key, ())))) - set(found))
    counts.sort(key=lambda each: -each[1])
    facts = [f"{len(counts):,} {'class' if len(counts) == 1 else 'classes'}"]
    if len(counts) > 1:
        facts.append(f"largest to smallest {counts[0][1] / counts[-1][1]:.1f} : 1")
    if unseen:
        facts.append(f"{unseen:,} more never seen")
    total = sum(count for _, count in counts)
    return _card(feature, bars(counts, total, _LABEL_BARS), facts)


def value_card(feature: Feature) -> Element | None:
    """None for a feature that never had a value."""
    statistics = feature.column and feature.column.statistics
    if isinstance(statistics, Numbers) and (statistics.total or statistics.not_finite):
        return _numbers_card(feature, statistics)
    if isinstance(statistics, Strings) and statistics.sizes.total:
        return _strings_card(feature, statistics)
    return None


def _numbers_card(feature: Feature, numbers: Numbers) -> Element:
    chart, facts = None, []
    if numbers.bounds and len(numbers.values) <= _FEW_NUMBERS:
        names = [str(value) if numbers.is_integer else f"{value:.7g}" for value in numbers.values]
        chart = bars(list(zip(names, numbers.counts.tolist(), strict=True)), numbers.total)
        facts = [counted(numbers.total, "value")]
    elif numbers.bounds:
        chart = histogram(numbers)
        figures = {"median": numbers.quantile(0.5), "mean": numbers.mean}
        facts = [f"{name} {show_number(figure)}" for name, figure in figures.items()]
    if numbers.not_finite:
        facts.append(f"{numbers.not_finite:,} NaN or infinite")
    return _card(feature, chart, facts)


def _strings_card(feature: Feature, strings: Strings) -> Element:
    sizes = strings.sizes
    if strings.is_exact and strings.content in ("text", "empty"):
        chart = bars(_string_counts(strings), sizes.total)
        return _card(feature, chart, [counted(len(strings.counts), "distinct value")])
    least, most = (decimal(int(size)) for size in sizes.bounds or (0, 0))
    if len(sizes.values) == 1:
        return _card(feature, bars([(most, sizes.total)], sizes.total), ["size of each value"])
    return _card(feature, histogram(sizes), [f"size of each value, {least} to {most}"])


def _string_counts(strings: Strings) -> list[tuple[str, int]]:
    return [
        (as_text(value) or show_value(value), count)
        for value, count in strings.counts.most_common()
    ]


def _card(feature: Feature, chart: Element | None, facts: list[str]) -> Element:
    missing = (
        tag("span.missing", f"{show_share(feature.missing)} missing") if feature.missing else None
    )
    return tag(
        "article.card.feature",
        tag("header", tag("h3", feature.key), tag("p", feature.describe_kind(), missing)),
        chart,
        tag("footer", *(tag("span", fact) for fact in facts)),
    )
