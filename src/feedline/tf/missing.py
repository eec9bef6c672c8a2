"""What a namespace says of a name that it lacks."""

import importlib
from collections.abc import Callable, Collection
from typing import Any

_OUT_OF_SCOPE = {
    *("GradientTape", "Graph", "Module", "Session", "custom_gradient", "estimator", "gradients"),
    *("feature_column", "initializers", "keras", "layers", "lite", "losses", "metrics"),
    *("optimizers", "placeholder", "profiler", "saved_model", "summary", "tpu", "get_variable"),
}


def refusing(
    namespace: str, package: str = "", submodules: Collection[str] = ()
) -> Callable[[str], Any]:
    """A module's `__getattr__`. It imports these submodules of the package on first use."""

    def get(name: str) -> Any:
        if name in submodules:
            return importlib.import_module(f"{package}.{name}")
        if name in _OUT_OF_SCOPE:
            raise AttributeError(
                f"{namespace}.{name} is out of feedline's scope: it runs input code, and has no "
                "models, gradients, sessions or Keras"
            )
        raise AttributeError(f"feedline does not have {namespace}.{name}")

    return get
