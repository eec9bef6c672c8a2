"""Looks a name of version 1 up in the tables, and else among those of version 2."""

import functools
import operator
from collections.abc import Callable
from types import ModuleType
from typing import Any

from feedline import tf
from feedline.tf.compat.v1.own import OWN
from feedline.tf.compat.v1.tables import MOVED, PARAMETERS, REFUSED

_DIFFERENT = {
    name.partition(".")[0] for name in (*OWN, *MOVED, *PARAMETERS, *REFUSED) if "." in name
}


def lookup_in(prefix: str) -> Callable[[str], Any]:
    """A namespace's `__getattr__`."""
    return lambda name: _find(prefix + name)


@functools.cache
def _find(name: str) -> Any:
    if name in _DIFFERENT:
        module = ModuleType(f"{__package__}.{name}")
        vars(module).update(__getattr__=lookup_in(f"{name}."), __path__=[], __file__=__file__)
        return module
    if name in OWN:
        return OWN[name]
    if name.startswith("image.") and name[len("image.") :] in (image := _legacy_image()).__all__:
        return getattr(image, name[len("image.") :])
    if name in REFUSED:
        raise AttributeError(
            f"feedline does not have tf.compat.v1.{name}, which differs from version 2's"
        )
    name = MOVED.get(name, name)
    found = operator.attrgetter(name)(tf)
    return _with_parameters(found, PARAMETERS[name].split()) if name in PARAMETERS else found


def _legacy_image() -> ModuleType:
    from feedline.tf.image import v1

    return v1


def _with_parameters(function: Callable[..., Any], parameters: list[str]) -> Callable[..., Any]:
    names = [each.lstrip("-").partition(">")[0] for each in parameters]
    later_names = dict(zip(names, [each.split(">")[-1] for each in parameters], strict=True))

    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) > len(names):
            raise TypeError(f"{function.__name__} takes {len(names)} arguments at most")
        given = [*zip(names, args, strict=False), *kwargs.items()]
        later = {later_names.get(name, name): value for name, value in given if value is not None}
        return function(**{name: value for name, value in later.items() if name[0] != "-"})

    return functools.update_wrapper(call, function, updated=())
