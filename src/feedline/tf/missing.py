"""What a namespace says of a name that it lacks."""

import importlib
from collections.abc import Callable, Collection
from typing import Any

_OUT_OF_SCOPE = {
    *("GradientTape", "Graph", "Module", "Session", "custom_gradient", "estimator", "gradients"),
    *("feature_column", "initializers", "keras", "layers", "lite", "losses", "metrics"),
    *("optimizers", "placeholder", "profiler", "saved_model", "tpu", "get_variable"),
}


def out_of_scope(name: str) -> str:
    return (
        f"{name} is out of feedline's scope: it runs input code, and has no "
        "models, gradients, sessions or Keras"
    )


def for_annotations(name: str) -> type:
    """A class that libraries name in annotations, beside their input code. Nothing can be one."""

    def refuse(*args: Any, **kwargs: Any) -> None:
        raise NotImplementedError(out_of_scope(name))

    return type(name.rpartition(".")[2], (), {"__init__": refuse})


def refusing(
    namespace: str, package: str = "", submodules: Collection[str] = ()
) -> Callable[[str], Any]:
    """A module's `__getattr__`. It imports these submodules of the package on first use."""

    def get(name: str) -> Any:
        if name in submodules:
            return importlib.import_module(f"{package}.{name}")
        if name in _OUT_OF_SCOPE:
            raise AttributeError(out_of_scope(f"{namespace}.{name}"))
        raise AttributeError(f"feedline does not have {namespace}.{name}")

    return get
