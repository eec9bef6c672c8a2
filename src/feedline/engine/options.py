"""`Options`, with the fields of `tf.data.Options` that real pipelines set."""

from typing import Any, ClassVar

AUTOTUNE = -1
"""In place of a count of calls or buffered elements: let feedline choose."""


class _Group:
    """Named settings, each None until it is set. A misspelt name is an AttributeError."""

    __slots__: ClassVar[tuple[str, ...]] = ()

    def __init__(self) -> None:
        for name in self.__slots__:
            setattr(self, name, None)

    def _update(self, other: Any) -> None:
        for name in self.__slots__:
            value = getattr(other, name)
            if isinstance(value, _Group):
                getattr(self, name)._update(value)
            elif value is not None:
                setattr(self, name, value)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in self.__slots__)
        return f"{type(self).__name__}({fields})"


class AutotuneOptions(_Group):
    __slots__ = ("cpu_budget", "enabled", "ram_budget")

    cpu_budget: int | None
    """The cores that `AUTOTUNE` counts on."""
    enabled: bool | None
    ram_budget: int | None
    """Bytes for the pipeline's self-sizing buffers. Each keeps room for two elements."""


class ThreadingOptions(_Group):
    __slots__ = ("max_intra_op_parallelism", "private_threadpool_size")

    max_intra_op_parallelism: int | None
    private_threadpool_size: int | None
    """The most calls that any one stage runs at once."""


class OptimizationOptions(_Group):
    __slots__ = (
        "apply_default_optimizations",
        "filter_fusion",
        "filter_parallelization",
        "inject_prefetch",
        "map_and_batch_fusion",
        "map_and_filter_fusion",
        "map_fusion",
        "map_parallelization",
        "noop_elimination",
        "parallel_batch",
        "seq_interleave_prefetch",
        "shuffle_and_repeat_fusion",
    )

    apply_default_optimizations: bool | None
    filter_fusion: bool | None
    filter_parallelization: bool | None
    inject_prefetch: bool | None
    map_and_batch_fusion: bool | None
    map_and_filter_fusion: bool | None
    map_fusion: bool | None
    map_parallelization: bool | None
    noop_elimination: bool | None
    parallel_batch: bool | None
    seq_interleave_prefetch: bool | None
    shuffle_and_repeat_fusion: bool | None


class Options(_Group):
    """Settings for a whole pipeline. None of them changes what it yields.

    Fields without a description are accepted for the sake of ported code and have no effect.
    """

    __slots__ = (
        "autotune",
        "deterministic",
        "experimental_deterministic",
        "experimental_optimization",
        "experimental_warm_start",
        "planner",
        "threading",
    )

    deterministic: bool | None
    experimental_deterministic: bool | None
    experimental_warm_start: bool | None
    planner: bool | None
    """False runs every stage where it was written."""

    def __init__(self) -> None:
        super().__init__()
        self.autotune = AutotuneOptions()
        self.experimental_optimization = OptimizationOptions()
        self.threading = ThreadingOptions()

    def merge(self, options: "Options") -> "Options":
        """New options in which whatever `options` sets replaces what these set."""
        merged = Options()
        merged._update(self)
        merged._update(options)
        return merged
