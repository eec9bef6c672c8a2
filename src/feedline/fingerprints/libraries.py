"""Tells installed libraries, which are known by name and version, from the user's own code."""

import importlib.metadata
import importlib.util
import os
import sys
from contextlib import suppress
from functools import cache

from feedline.values.reach import is_installed


def library_of(module: str | None) -> str | None:
    """The name and version of a module's library, or None. It imports nothing."""
    package = (module or "__main__").partition(".")[0]
    if package in ("__main__", "__mp_main__"):
        return None
    if package == "feedline":
        return f"feedline {sys.modules[package].__version__}"
    place = _place_of(package)
    if package in sys.stdlib_module_names and (not os.path.isabs(place) or is_installed(place)):
        return f"python {sys.version_info[:2]}"
    return f"{package} {_version_of(package)}" if is_installed(place) else None


def _place_of(package: str) -> str:
    if (module := sys.modules.get(package)) is not None:
        names = getattr(module, "__dict__", {})
        return str(names.get("__file__") or next(iter(names.get("__path__", ())), ""))
    with suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(package):
            return spec.origin or next(iter(spec.submodule_search_locations or ()), "")
    return ""


@cache
def _version_of(package: str) -> str:
    with suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(package)
    return " ".join(map(importlib.metadata.version, sorted(_distributions().get(package, ()))))


_distributions = cache(importlib.metadata.packages_distributions)
