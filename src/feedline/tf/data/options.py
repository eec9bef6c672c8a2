"""`tf.data.Options`, with the fields that feedline's own lack. None of those changes a value."""

import enum
from types import SimpleNamespace
from typing import Any

from feedline.engine import options


class AutoShardPolicy(enum.IntEnum):
    OFF = -1
    AUTO = 0
    FILE = 1
    DATA = 2
    HINT = 3


class AutotuneAlgorithm(enum.Enum):
    DEFAULT = 0
    HILL_CLIMB = 1
    GRADIENT_DESCENT = 2
    MAX_PARALLELISM = 3
    STAGE_BASED = 4


class ExternalStatePolicy(enum.Enum):
    WARN = 0
    IGNORE = 1
    FAIL = 2


class AutotuneOptions(options.AutotuneOptions):
    autotune_algorithm = initial_parallelism = min_parallelism = None


class OptimizationOptions(options.OptimizationOptions):
    pass


class Options(options.Options):
    dataset_name = framework_type = None
    experimental_external_state_policy = experimental_slack = None
    experimental_symbolic_checkpoint = None

    def __init__(self) -> None:
        super().__init__()
        self.autotune, self.experimental_optimization = AutotuneOptions(), OptimizationOptions()
        self.experimental_distribute = SimpleNamespace(auto_shard_policy=AutoShardPolicy.AUTO)

    @property
    def experimental_threading(self) -> Any:
        return self.threading

    @experimental_threading.setter
    def experimental_threading(self, threading: Any) -> None:
        self.threading = threading
