"""Reads the label of an example, and shows how labels are spread over clients."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from feedline.engine import arguments
from feedline.errors import ParseError
from feedline.federated.clients import ClientData
from feedline.io.examples import decode_example
from feedline.io.files import PathArg, as_path, atomic_write
from feedline.ops.functions import call
from feedline.wording import harmless

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Label: TypeAlias = int | bytes
LabelArg: TypeAlias = str | Callable[..., Any]
"""The name of a feature, or a function of an element, called as `map` calls it."""

_MOST_TICKS = 40
_LONGEST_TICK = 24


def label_reader(label: LabelArg) -> Callable[[Any], Label]:
    if not isinstance(label, str):
        function = arguments.function("a key or label that is not a feature's name", label)
        return lambda element: _one_value(call(function, element), "the function's result")

    def read(element: Any) -> Label:
        features = decode_example(element) if isinstance(element, bytes) else element
        if not isinstance(features, dict):
            raise TypeError(
                f"a {type(element).__name__} has no feature {label!r}: pass a function instead"
            )
        if label not in features:
            message = f"there is no feature {label!r}, only {sorted(features)}"
            raise ParseError(message, key=label)
        return _one_value(features[label], f"feature {label!r}")

    return read


def _one_value(value: Any, what: str) -> Label:
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    if isinstance(value, str):
        return value.encode()
    if isinstance(value, bytes):
        return value
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    raise ValueError(f"{what} must be one whole number or string, not {value!r:.80}")


def label_counts(clients: ClientData, label: LabelArg) -> dict[str, Counter[Label]]:
    """For each client, how many of its examples have each label."""
    read = label_reader(label)
    return {
        client_id: Counter(map(read, clients.dataset(client_id).iterator(epoch=0)))
        for client_id in clients.client_ids
    }


def plot_labels(
    clients: ClientData,
    label: LabelArg,
    path: PathArg | None = None,
    *,
    names: Sequence[str] | Mapping[Label, str] | None = None,
    max_clients: int = 100,
) -> "Figure":
    """A heat map of `label_counts`, also saved to `path` in the format that its ending names.

    `names` are shown for the labels. Of more than `max_clients` clients, a fixed sample is shown.
    """
    try:
        from matplotlib.figure import Figure
        from matplotlib.ticker import MaxNLocator
    except ImportError as error:
        raise ImportError("plot_labels needs matplotlib: pip install 'feedline[plot]'") from error

    shown = min(len(clients), arguments.integer("max_clients", max_clients, at_least=1))
    counts = label_counts(clients.subset(clients.sample(0, shown)), label)
    labels = sorted(set().union(*counts.values()), key=lambda one: (isinstance(one, bytes), one))
    if not labels:
        raise ValueError("there are no examples to plot")
    titles: dict[Any, str] = dict(
        names if isinstance(names, Mapping) else enumerate(() if names is None else names)
    )

    figure = Figure(figsize=(7, 1.8 + 0.16 * min(len(labels), _MOST_TICKS)), layout="constrained")
    axes = figure.subplots()
    table = [[counter[one] for counter in counts.values()] for one in labels]
    image = axes.imshow(table, cmap="Blues", vmin=0, aspect="auto", interpolation="nearest")
    figure.colorbar(image, label="examples", ticks=MaxNLocator(5, integer=True))
    _set_ticks(axes.xaxis, list(counts), rotation=90)
    _set_ticks(axes.yaxis, [titles.get(one, one) for one in labels])
    axes.set_xlabel("client" if shown == len(clients) else f"client ({shown} of {len(clients):,})")
    axes.set_ylabel("label")
    if path is not None:
        with atomic_write(path) as file:
            figure.savefig(file, format=as_path(path).rpartition(".")[2])
    return figure


def _set_ticks(axis: Any, values: list[Any], **style: Any) -> None:
    places = range(0, len(values), -(-len(values) // _MOST_TICKS))
    texts = [_tick_text(values[place]) for place in places]
    # Left to itself, matplotlib reads text between dollar signs as a formula.
    axis.set_ticks(places, texts, parse_math=False, usetex=False, fontsize=8, **style)


def _tick_text(value: Any) -> str:
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    if len(text) > _LONGEST_TICK:
        text = f"{text[: _LONGEST_TICK // 2]}…{text[1 - _LONGEST_TICK // 2 :]}"
    return harmless(text)
