"""A dataset as a notebook shows it. No data is read and no user's function is called."""

from html import escape
from itertools import islice

from feedline.engine.node import INFINITE_CARDINALITY, UNKNOWN_CARDINALITY, Node
from feedline.errors import SpecError
from feedline.values import nest
from feedline.wording import counted, shortened

_MOST_ROWS = 100
_LONGEST_TEXT = 120
# Only inherited colours, so that it suits any theme.
_CELL = "text-align:left;padding:2px 16px 2px 0;font-family:monospace"


def dataset_html(title: str, node: Node) -> str:
    stages = node.walk()
    count = node.cardinality()
    length = {
        INFINITE_CARDINALITY: "endless",
        UNKNOWN_CARDINALITY: "length unknown until read",
    }.get(count, counted(count, "element"))
    steps = [(each.label, _settings(each)) for each in stages]
    return (
        f"<div><p><strong>{escape(title)}</strong>, {length}</p>"
        f"{_table(('Stage', 'Settings'), steps)}{_elements(node, stages)}</div>"
    )


def _settings(node: Node) -> str:
    """Not `describe`, which digests the arrays of a dataset in memory."""
    settings = [f"{name}={getattr(node, name)!r}" for name in node.shown]
    if node.seed is not None and node.seed.given is not None:
        settings.append(f"seed={node.seed.given}")
    return ", ".join(settings)


def _elements(node: Node, stages: list[Node]) -> str:
    is_costly = any(each.infers_spec or each.reads_spec for each in stages)
    if is_costly and node._spec is None:
        return (
            "<p>Ask for <code>element_spec</code> to see the type of the elements. Finding it "
            "calls the pipeline's functions on placeholders, or opens a file.</p>"
        )
    try:
        leaves = nest.flatten_with_paths(node.spec)
    except SpecError as error:
        return f"<p>{_text(str(error))}</p>"
    rows = [("/".join(map(str, path)) or "(whole)", repr(leaf)) for path, leaf in leaves]
    return _table(("Element", "Type"), rows)


def _table(titles: tuple[str, str], rows: list[tuple[str, str]]) -> str:
    lines = [_row("th", titles), *(_row("td", row) for row in islice(rows, _MOST_ROWS))]
    if len(rows) > _MOST_ROWS:
        lines.append(_row("td", (f"{len(rows) - _MOST_ROWS:,} more", "")))
    # The classes keep notebooks from typesetting what lies between two dollar signs.
    return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(lines)}</table>'


def _row(cell: str, texts: tuple[str, str]) -> str:
    cells = "".join(f'<{cell} style="{_CELL}">{_text(text)}</{cell}>' for text in texts)
    return f"<tr>{cells}</tr>"


def _text(text: str) -> str:
    return escape(shortened(text, _LONGEST_TEXT))
