"""Work that nested datasets leave undone, so that the planner can move it out of an interleave."""

from typing import Any, Protocol

from feedline.backports import add_note
from feedline.pipeline.context import Context
from feedline.pipeline.stages.one_to_one import OneToOne
from feedline.values.elements import nbytes


class Finisher(Protocol):
    def finish_all(self, inputs: list[Any]) -> list[Any]: ...

    def finish_batch(self, inputs: list[Any]) -> Any: ...

    def locate(self, number: int) -> str: ...


class Deferred:
    """An element yet to be computed. It always has an address, so no state holds one."""

    __slots__ = ("finisher", "input", "number")

    def __init__(self, finisher: Finisher, number: int, input: Any) -> None:
        self.finisher, self.number, self.input = finisher, number, input

    @property
    def nbytes(self) -> int:
        return nbytes(self.input)


def finished(value: Any) -> Any:
    if type(value) is not Deferred:
        return value
    try:
        return value.finisher.finish_all([value.input])[0]
    except Exception as error:
        add_note(error, f"in {value.finisher.locate(value.number)}")
        raise


class Finish(OneToOne):
    """Computes the deferred elements, and passes on any others."""

    name = "decode"

    def describe(self) -> None:
        return None

    def apply(self, context: Context, value: Any) -> Any:
        return finished(value)

    def apply_all(self, context: Context, values: list[Any]) -> list[Any]:
        results = list(values)
        for finisher, places in _places_by_finisher(values).items():
            done = finisher.finish_all([values[place].input for place in places])
            for place, result in zip(places, done, strict=True):
                results[place] = result
        return results

    def apply_batch(self, context: Context, values: list[Any]) -> Any:
        for finisher, places in _places_by_finisher(values).items():
            if len(places) == len(values):
                return finisher.finish_batch([value.input for value in values])
        return super().apply_batch(context, values)


def _places_by_finisher(values: list[Any]) -> dict[Finisher, list[int]]:
    places: dict[Finisher, list[int]] = {}
    for place, value in enumerate(values):
        if type(value) is Deferred:
            places.setdefault(value.finisher, []).append(place)
    return places
