"""`Op`: a kernel over NumPy, with its rules for types and for blocks of rows."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

import numpy as np

from feedline.tf.core.blocks import BatchRule, Kernel, as_data
from feedline.tf.core.dtypes import DType
from feedline.tf.core.graph import current_graph, recording
from feedline.tf.core.packing import kernel_by_places, rule_by_places
from feedline.tf.core.shapes import UnknownRankError, broadcast, size_of
from feedline.tf.core.value import Value, value_of
from feedline.tf.errors import InvalidArgumentError
from feedline.values.arrays import storage_dtype
from feedline.values.ragged import unpacked
from feedline.values.spec_types import Shape, TensorSpec

UNKNOWN = -(2**31)
"""In `Value.known`, a number that only the running function will have."""
_MOST_KNOWN = 32
PACKED = ...
"""In place of a dtype: the strings stay as the kernel gave them."""
BAD_VALUES = (ValueError, IndexError, ArithmeticError, np.linalg.LinAlgError)

_OPS: dict[str, "Op"] = {}


def same_shape(first: Value, *_: Any, **__: Any) -> Shape:
    return first.dims


def broadcast_shape(*inputs: Value, **_: Any) -> Shape:
    return broadcast(*[each.dims for each in inputs])


class Op:
    """Called with values by position, and with plain Python attributes by keyword.

    - `kernel` gets arrays, 0-d for scalars and of `bytes` objects for strings, or feedline's ragged
      and sparse values. It must not write to them. What it returns is cast to the declared type,
      and its ValueError, IndexError or ArithmeticError becomes an `InvalidArgumentError`.
    - `shape` and `dtype` are the rules for one dense result. They get the values and attributes.
      `dtype` may be a type itself, and is by default that of the first input.
    - `spec` replaces both for any other result. It gives feedline's spec, or a tuple of them.
    - `batch` is a rule from `blocks`. Without one, the op runs row by row.
    - `effect` is "checks" if it must run though nothing uses its result, and "outside" if it reads
      or changes the world, so that it must also run once for each element, and not while tracing.
    - `moves` is the number of leading inputs whose values it only rearranges; -1 is all of them.
      What is known of a traced shape then passes through it.
    - `takes_packed` says that a vector of records may come to the kernel as `PackedRecords`.
    - `packs_strings` says that `PackedStrings` may stand for any array of strings, in its inputs
      and results. Between two such ops, a program leaves them packed.
    """

    def __init__(
        self,
        name: str,
        kernel: Kernel,
        *,
        shape: Callable[..., Any] = same_shape,
        dtype: DType | Callable[..., DType] | None = None,
        spec: Callable[..., Any] | None = None,
        batch: BatchRule | None = None,
        effect: Literal["checks", "outside"] | None = None,
        moves: int = 0,
        takes_packed: bool = False,
        packs_strings: bool = False,
    ) -> None:
        if _OPS.setdefault(name, self) is not self:
            raise ValueError(f"two ops are called {name}")
        self.name, self.kernel, self.batch, self.effect = name, kernel, batch, effect
        self.takes_packed, self.packs_strings = takes_packed, packs_strings
        self.for_strings = self
        """The form of it that a program uses for strings which may be packed."""
        if moves == 1:
            rule = batch and rule_by_places(batch, kernel)
            self.for_strings = Op(
                f"{name} of strings", kernel_by_places(kernel), batch=rule, packs_strings=True
            )
        self._shape, self._dtype, self._spec, self._moves = shape, dtype, spec, moves

    def __reduce__(self) -> tuple[Any, ...]:
        return _op_named, (self.name,)

    def __call__(self, *inputs: Value, **attributes: Any) -> Any:
        graph = current_graph()
        is_concrete = all(each.data is not None for each in inputs)
        if graph is None:
            if not is_concrete:
                raise TypeError("a tensor was made in a traced function, and has no value outside")
            return self._run_now(inputs, attributes)
        runs_effects = any(
            getattr(each, "has_effects", False) is True for each in attributes.values()
        )
        if is_concrete and self.effect != "outside" and not runs_effects:
            # If it fails, it may be in a branch that no element takes.
            with suppress(InvalidArgumentError), recording(None):
                return self._run_now(inputs, attributes)
        specs = self._specs(inputs, attributes, self._shape)
        outputs = graph.record(self, inputs, attributes, specs)
        if self._moves:
            outputs = self._with_known(inputs, attributes, outputs, specs)
        return tuple(outputs) if isinstance(specs, tuple | list) else outputs[0]

    def _specs(self, inputs: Sequence[Value], attributes: Mapping[str, Any], shape: Any) -> Any:
        if self._spec is not None:
            return self._spec(*inputs, **attributes)
        dtype = self._dtype or inputs[0].dtype
        dtype = dtype if isinstance(dtype, DType) else dtype(*inputs, **attributes)
        try:
            return TensorSpec(shape and shape(*inputs, **attributes), dtype.in_specs)
        except UnknownRankError:
            return TensorSpec(None, dtype.in_specs)
        except ValueError as error:
            raise self.refusal(error) from None

    def _run_now(self, inputs: Sequence[Value], attributes: Mapping[str, Any]) -> Any:
        try:
            specs = self._specs(inputs, attributes, None)
            with np.errstate(all="ignore"):
                results = self.kernel(*[each.data for each in inputs], **attributes)
                if not isinstance(specs, tuple | list):
                    return value_of(conformed(results, storage_of(specs)), specs)
                pairs = zip(results, specs, strict=True)
                return tuple(value_of(conformed(data, storage_of(s)), s) for data, s in pairs)
        except BAD_VALUES as error:
            raise self.refusal(error)  # noqa: B904  # It sets the cause.

    def refusal(self, error: Exception) -> Exception:
        """What TensorFlow would raise for a kernel's error. A user's own code keeps its errors."""
        if isinstance(error, InvalidArgumentError) or self.effect == "outside":
            return error
        refusal = InvalidArgumentError(f"{self.name}: {error}")
        refusal.__cause__ = error
        return refusal

    def _with_known(
        self, inputs: Sequence[Value], attributes: Mapping[str, Any], outputs: list[Any], specs: Any
    ) -> list[Any]:
        moved = inputs if self._moves < 0 else inputs[: self._moves]
        fixed = [each.data for each in inputs[len(moved) :]]
        known = list(map(known_integers, [*moved, *outputs]))
        if any(each is None for each in known + fixed):
            return outputs
        with suppress(*BAD_VALUES):
            results = self.kernel(*known[: len(moved)], *fixed, **attributes)
            for place, result in enumerate(
                results if isinstance(specs, tuple | list) else [results]
            ):
                outputs[place].known = result = np.asarray(result, outputs[place].spec.dtype)
                if UNKNOWN not in result:
                    outputs[place] = value_of(result)
        return outputs


def _op_named(name: str) -> Op:
    if name not in _OPS:
        from feedline.tf import load_all_ops

        load_all_ops()
    return _OPS[name]


def storage_of(spec: Any) -> np.dtype[Any] | None:
    return storage_dtype(spec.dtype) if type(spec) is TensorSpec else None


def conformed(result: Any, storage: Any) -> Any:
    """A kernel's result as the next kernel takes it. `storage` is a dtype, None or `PACKED`."""
    if storage is None:
        return unpacked(result)
    if storage is PACKED:
        return as_data(result)
    return as_data(result) if type(result) is bytes else np.asarray(result, storage)


def known_integers(value: Value) -> Any:
    """A few int32 or int64 values, with `UNKNOWN` for those not known yet. Else None."""
    spec = value.spec
    if type(spec) is not TensorSpec or spec.dtype not in (np.dtype("i4"), np.dtype("i8")):
        return None
    if value.data is not None or value.known is not None:
        return value.known if value.data is None else value.data
    size = size_of(spec.shape)
    sizes: Any = spec.shape
    return None if size is None or size > _MOST_KNOWN else np.full(sizes, UNKNOWN, spec.dtype)


def known_sizes(shape: Value) -> tuple[int | None, ...]:
    """For a shape rule: the numbers in an argument such as a shape, with None for unknown ones."""
    if (known := known_integers(shape)) is None:
        raise UnknownRankError("the number of sizes is unknown")
    return tuple(None if size == UNKNOWN else size for size in known.ravel().tolist())
