"""Names that a package imports on first use, so that a process starts quickly."""

import importlib
import sys
from collections.abc import Callable
from typing import Any


def attributes(
    package: str, origins: dict[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A module's `__getattr__` and `__dir__`.

    `origins` gives the module that defines each name, or for a submodule that module itself.
    """
    namespace = vars(sys.modules[package])

    def get(name: str) -> Any:
        if name not in origins:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = importlib.import_module(origins[name])
        namespace[name] = module if origins[name] == f"{package}.{name}" else getattr(module, name)
        return namespace[name]

    return get, lambda: sorted({*namespace, *origins})
