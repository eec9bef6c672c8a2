"""Statistics of steps' numbers, and normalising by them."""

import math
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Literal

import numpy as np

from feedline.catalog.splits import SplitArg
from feedline.engine import arguments
from feedline.episodes.opening import Function, open_episodes
from feedline.episodes.source import Episodes, Field, matching
from feedline.episodes.table import TableWriter, cached_table
from feedline.io.files import PathArg
from feedline.values import nest
from feedline.values.arrays import Array

_NAMES = ("mean", "std", "min", "max", "q01", "q99")
_MOST_BYTES = 128 << 20
"""Exact quantiles need all of a dimension's values, so a wide column takes several passes."""


def statistics(
    path: PathArg,
    keys: Iterable[str],
    split: SplitArg = "train",
    *,
    where: Function | None = None,
    transform: Function | None = None,
    transform_key: str | None = None,
    **options: Any,
) -> dict[str, dict[str, Any]]:
    """For each key, `count`, and the `mean`, `std`, `min`, `max`, `q01` and `q99` of each number.

    They are exact, in float64, and cached by the data's content. The rest is as for `steps`.
    """
    episodes = open_episodes(path, split, None, where, transform, transform_key, **options)
    fields = matching(episodes.steps, keys, "keys")
    return {key: statistics_of(episodes, field) for key, field in fields.items()}


def is_numbers(field: Field) -> bool:
    spec = field.spec()
    shape, dtype = getattr(spec, "shape", None), getattr(spec, "dtype", None)
    is_real = isinstance(dtype, np.dtype) and dtype.kind in "biuf"
    return is_real and shape is not None and None not in shape and not field.is_image


def statistics_of(episodes: Episodes, field: Field) -> dict[str, Any]:
    if not is_numbers(field):
        raise ValueError(f"{field.key!r} has no statistics: it is not numbers of a fixed shape")
    key = ["statistics", episodes.fingerprint, field.key, field.description]
    found = cached_table(key, partial(_compute, episodes, field)).whole("figures")
    figures = found.reshape(len(_NAMES), *field.spec().shape)
    return {"count": int(episodes.lengths.sum()), **dict(zip(_NAMES, figures, strict=True))}


def _compute(episodes: Episodes, field: Field, writer: TableWriter) -> None:
    spec, count = field.spec(), int(episodes.lengths.sum())
    size, width = math.prod(spec.shape), max(1, _MOST_BYTES // (count * spec.dtype.itemsize))
    figures = np.empty((len(_NAMES), size))
    for first in range(0, size, width):
        values, at = np.empty((min(width, size - first), count), spec.dtype), 0
        for places in episodes.groups():
            part = field.array(*episodes.steps_of(places)).reshape(-1, size)
            values[:, at : at + len(part)] = part[:, first : first + width].T
            at += len(part)
        for number, each in enumerate(values, first):
            row = each.astype(np.float64)
            with np.errstate(invalid="ignore"):
                moments = row.mean(), row.std(), row.min(), row.max()
                quantiles = np.quantile(row, [0.01, 0.99], overwrite_input=True)
            figures[:, number] = *moments, *quantiles
    writer.append("figures", figures)


class Normalizer:
    """Normalises the keys of `statistics` in a step, a window or a batch, as float32.

    "mean_std" gives a mean of 0 and a deviation of 1. "quantiles" maps `q01` and `q99` to -1 and 1,
    and clips. A number whose spread is zero is only centred. Where `mask[key]` is False, as for a
    gripper, the number stays as it is.
    """

    def __init__(
        self,
        statistics: Mapping[str, Mapping[str, Any]],
        method: Literal["mean_std", "quantiles"] = "mean_std",
        mask: Mapping[str, Any] | None = None,
    ) -> None:
        arguments.choice("method", method, "mean_std", "quantiles")
        masks = mask or {}
        if unknown := sorted(masks.keys() - statistics.keys()):
            raise ValueError(f"mask names {unknown}, which are none of {sorted(statistics)}")
        self.terms: dict[str, tuple[Array, ...]] = {}
        for key, figures in statistics.items():
            if method == "mean_std":
                centre, spread = np.asarray(figures["mean"]), np.asarray(figures["std"])
            else:
                low, high = np.asarray(figures["q01"]), np.asarray(figures["q99"])
                centre, spread = (high + low) / 2, (high - low) / 2
            used = np.asarray(masks.get(key, np.ones(centre.shape)), bool)
            if used.shape != centre.shape:
                raise ValueError(f"mask[{key!r}] has shape {used.shape}, not {centre.shape}")
            if not np.isfinite(centre + spread)[used].all():
                raise ValueError(f"the statistics of {key!r} are not finite: its data has a NaN")
            limit = np.where(used & (method == "quantiles"), 1, np.inf)
            terms = np.where(used, centre, 0), np.where(used & (spread > 1e-8), spread, 1), limit
            self.terms[key] = tuple(np.asarray(each, np.float64) for each in terms)

    def __call__(self, step: Mapping[str, Any]) -> Any:
        """The step with its keys normalised, in its goal too."""
        missing = set(self.terms)

        def change(path: tuple[Any, ...], value: Any) -> Any:
            key = "/".join(map(str, path))
            key = key if key in self.terms else key.removeprefix("goal/")
            if key not in self.terms:
                return value
            missing.discard(key)
            array, centre, spread, limit = self._operands(key, value)
            return np.clip((array - centre) / spread, -limit, limit).astype(np.float32)

        changed = nest.map_with_paths(change, step)
        if missing:
            raise ValueError(f"the step lacks {sorted(missing)}, which were to be normalised")
        return changed

    def undo(self, key: str, value: Any) -> Any:
        """A normalised value, such as a policy's action, in the data's own units."""
        array, centre, spread, _ = self._operands(key, value)
        return (array * spread + centre).astype(np.float32)

    def _operands(self, key: str, value: Any) -> tuple[Array, ...]:
        """In float64, since float32 cannot tell apart numbers that lie close and far from zero."""
        if key not in self.terms:
            raise KeyError(f"{key!r} is not among the normalised keys, {list(self.terms)}")
        array, shape = np.asarray(value, np.float64), self.terms[key][0].shape
        if shape and array.shape[-len(shape) :] != shape:
            raise ValueError(f"{key!r} has shape {array.shape}, but its statistics have {shape}")
        return array, *self.terms[key]
