"""Makes `import tensorflow` and `import tensorflow_datasets` give feedline's namespaces."""

import importlib
import importlib.abc
import importlib.machinery
import os
import sys
from types import ModuleType
from typing import Any

_ROOTS = {"tensorflow": "feedline.tf", "tensorflow_datasets": "feedline.tfds"}


class _Aliases(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        root, *parts = name.split(".")
        if root not in _ROOTS:
            return None
        found = importlib.import_module(_ROOTS[root])
        for part in parts:
            found = _submodule(found, part, name)
        return importlib.machinery.ModuleSpec(
            name, self, origin=found.__file__, loader_state=found, is_package=True
        )

    def exec_module(self, module: Any) -> None:
        sys.modules[module.__name__] = module.__spec__.loader_state


def _submodule(package: ModuleType, part: str, name: str) -> ModuleType:
    """Raises, since Python's own finder would go on to load the file a second time."""
    found = getattr(package, part, None)
    if isinstance(found, ModuleType):
        return found
    try:
        return importlib.import_module(f"{package.__name__}.{part}")
    except ModuleNotFoundError as error:
        if error.name != f"{package.__name__}.{part}":
            raise
    raise ModuleNotFoundError(f"feedline stands in for TensorFlow, and has no {name}", name=name)


_ALIASES = _Aliases()


def install() -> None:
    """From now on, `tensorflow` and `tensorflow_datasets` import as feedline's namespaces.

    That holds in the processes that it spawns too. Call it before anything imports them. It raises
    RuntimeError if the real ones are loaded.
    """
    if _ALIASES in sys.meta_path:
        return
    if loaded := [name for name in _ROOTS if sys.modules.get(name) is not None]:
        raise RuntimeError(
            f"{loaded[0]} is already imported, and its tensors would not mix with feedline's: "
            "call feedline.tf.install() first, or start with `python -m feedline.tf`"
        )
    sys.meta_path.insert(0, _ALIASES)
    sys.path.insert(0, os.path.join(os.path.dirname(__file__), "stand_ins"))


def install_from_stand_in(name: str) -> None:
    del sys.modules[name]
    install()
    importlib.import_module(name)
