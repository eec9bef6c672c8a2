"""`lazy_imports`: packages that a builder needs only while it builds."""

import importlib
from typing import Any

_SUBMODULES = {
    "matplotlib": ("pyplot",),
    "pycocotools": ("mask",),
    "scipy": ("io", "ndimage"),
    "skimage": ("color", "filters"),
}
"""Builders reach these as attributes, without importing them."""


class LazyImporter:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        for submodule in _SUBMODULES.get(name, ()):
            importlib.import_module(f"{name}.{submodule}")
        return importlib.import_module(name.replace("PIL_", "PIL."))


lazy_imports = LazyImporter()
