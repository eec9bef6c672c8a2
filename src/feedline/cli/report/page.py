"""Puts the report together: one file, with no script and nothing to fetch."""

import base64
import hashlib
from collections.abc import Mapping
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from rich.filesize import decimal

import feedline
from feedline.cli.profile import Feature, Profile
from feedline.cli.report import cards, pictures
from feedline.cli.report.charts import bars, evenly
from feedline.cli.report.hints import Hints
from feedline.cli.report.markup import tag
from feedline.cli.report.scenes import MOST_EPISODES, Scene
from feedline.cli.sources import Source
from feedline.cli.spec_text import spec_source
from feedline.cli.values import show_share

_MOST_LABELS = 12
_MOST_CARDS = 60
_MOST_ROWS = 300
_LONGEST_SPEC = 100_000


def render(
    title: str, source: Source, profile: Profile, scenes: list[Scene], images: int, hints: Hints
) -> bytes:
    features = [*profile.features, *profile.feature_lists]
    labels = [each for each in features if cards.is_label(each, hints)][:_MOST_LABELS]
    label_keys = {each.key for each in labels}
    sections = {
        "Gallery": pictures.gallery(scenes, images, hints),
        "Episodes": _episodes(scenes, hints),
        "Label balance": _grid([cards.label_card(each, hints) for each in labels], "wide"),
        "Values": _values([each for each in features if each.key not in label_keys]),
        "Missing values": _missing(features, profile.examples),
        "Schema": _schema(features),
        "Other records": _others(profile),
        "Parse spec": _spec(profile),
    }
    return _page(title, _header(title, source, profile, hints), sections)


def render_episodes(
    title: str, facts: Mapping[str, str | None], scenes: list[Scene], rows: list[list[str]]
) -> bytes:
    """For a folder that holds no records. The first of the rows has the titles."""
    head = tag("thead", tag("tr", *(tag("th", cell) for cell in rows[0])))
    body = [tag("tr", tag("td.key", key), *(tag("td", c) for c in row)) for key, *row in rows[1:]]
    schema = tag("div.card.scrolls", tag("table", head, tag("tbody", *body)))
    header = tag("header.top", tag("h1", title), _tiles(facts))
    return _page(title, header, {"Episodes": _episodes(scenes, Hints()), "Schema": schema})


def _tiles(facts: Mapping[str, str | None]) -> Element:
    tiles = [tag("div", tag("dt", name), tag("dd", fact)) for name, fact in facts.items() if fact]
    return tag("dl", *tiles)


def _page(title: str, header: Element, sections: Mapping[str, Element | None]) -> bytes:
    shown = {name: content for name, content in sections.items() if content is not None}
    links = [tag("a", name, href=f"#{_anchor(name)}") for name in shown]
    body = tag(
        "body",
        header,
        tag("nav", *links),
        tag(
            "main",
            *(tag("section", tag("h2", name), shown[name], id=_anchor(name)) for name in shown),
        ),
        tag("footer.colophon", f"feedline {feedline.__version__}"),
    )
    page = tag("html", _head(title), body, lang="en")
    return ("<!doctype html>\n" + tostring(page, "unicode", method="html") + "\n").encode()


def _anchor(name: str) -> str:
    return name.lower().replace(" ", "-")


def _head(title: str) -> Element:
    style = tag("style")
    style.text = (files("feedline.cli.report") / "page.css").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(style.text.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; img-src data:; style-src 'sha256-{digest}'; "
        "base-uri 'none'; form-action 'none'"
    )
    return tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        style,
    )


def _header(title: str, source: Source, profile: Profile, hints: Hints) -> Element:
    coverage = profile.sample.coverage
    splits = [f"{name} {count:,}" for name, count in source.split_lengths().items()]
    facts = {
        "Records": coverage.describe_count(),
        "Splits": ", ".join(splits),
        "Features": f"{len(profile.features) + len(profile.feature_lists):,}",
        "Files": f"{coverage.files:,}",
        "Size": decimal(coverage.size),
        "Format": profile.describe_format(),
        "Type": profile.describe_types(),
    }
    return tag(
        "header.top",
        tag("h1", title),
        tag("p", " ".join(hints.description.split())) if hints.description else None,
        _tiles(facts),
        tag(
            "p" if coverage.is_complete else "p.sampled",
            f"The figures below are from {profile.sample.describe()}.",
        ),
    )


def _grid(items: list[Element], kind: str = "plain") -> Element | None:
    return tag(f"div.grid.{kind}", *items) if items else None


def _with_rest(content: Element | None, left_out: int) -> Element | None:
    if content is None or left_out <= 0:
        return content
    return tag("div", content, tag("p.rest", f"{left_out:,} more are left out."))


def _episodes(scenes: list[Scene], hints: Hints) -> Element | None:
    films = [scene for scene in scenes if scene.strips]
    drawn = [pictures.episode(films[place], hints) for place in evenly(len(films), MOST_EPISODES)]
    return _grid(drawn, "single")


def _values(features: list[Feature]) -> Element | None:
    made = map(cards.value_card, features[:_MOST_CARDS])
    grid = _grid([card for card in made if card is not None])
    return _with_rest(grid, len(features) - _MOST_CARDS)


def _missing(features: list[Feature], total: int) -> Element | None:
    lacking = [(each.key, total - each.summary.present) for each in features if each.missing]
    if not lacking:
        return tag("p", "Every record read has every feature.") if features else None
    lacking.sort(key=lambda each: -each[1])
    chart = bars(lacking[:_MOST_CARDS], total, _MOST_CARDS, full=total)
    return _with_rest(tag("div.card.gaps", chart), len(lacking) - _MOST_CARDS)


def _schema(features: list[Feature]) -> Element | None:
    if not features:
        return None
    titles = ("Feature", "Kind", "Length", "Missing", "Samples")
    rows = [
        tag(
            "tr",
            tag("td.key", feature.key),
            tag("td", feature.describe_kind()),
            tag("td", feature.describe_length()),
            tag("td", show_share(feature.missing)),
            tag("td.samples", ", ".join(feature.samples)),
        )
        for feature in features[:_MOST_ROWS]
    ]
    head = tag("thead", tag("tr", *(tag("th", title) for title in titles)))
    table = tag("div.card.scrolls", tag("table", head, tag("tbody", *rows)))
    return _with_rest(table, len(features) - _MOST_ROWS)


def _others(profile: Profile) -> Element | None:
    if not profile.others:
        return None
    samples = [tag("p", tag("code", sample)) for sample in profile.other_samples]
    summary = (
        f"{profile.types['other']:,} of those read have no features, and are {profile.others}."
    )
    return tag("div.card", tag("p", summary), *samples)


def _spec(profile: Profile) -> Element | None:
    source = spec_source(profile)
    if source is None:
        return None
    if len(source) > _LONGEST_SPEC:
        return tag("p", "It is too long for this page; feedline inspect --spec prints it.")
    code = tag("pre.card.scrolls")
    code.text = source
    return code
