"""Rules for updating the rows that have a gradient. Other rows and their slots stay as they are."""

import abc
import dataclasses
import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from feedline._native.tables import Rule
from feedline.tables.checks import real_number


@dataclass(frozen=True)
class Optimizer(abc.ABC):
    """The settings of an update rule. Its state lives in the table, as slots beside each row."""

    learning_rate: float

    rule: ClassVar[Rule]
    is_row_wise: ClassVar[bool] = False
    """Whether a slot has one value for a row, and not one for each of its values."""
    _positive: ClassVar[tuple[str, ...]] = ("epsilon",)

    def __post_init__(self) -> None:
        for name, value in dataclasses.asdict(self).items():
            below = 1 if name in ("beta_1", "beta_2") else math.inf
            number = real_number(name, value, positive=name in self._positive, below=below)
            object.__setattr__(self, name, number)

    def slots(self) -> dict[str, float]:
        """The name and first value of each slot."""
        return {}

    @abc.abstractmethod
    def constants(self, update: int) -> tuple[float, float, float, float]:
        """What the kernel needs for the table's `update`-th update, counted from 1."""


@dataclass(frozen=True)
class SGD(Optimizer):
    """Plain gradient descent."""

    learning_rate: float = 0.01

    rule = Rule.SGD

    def constants(self, update: int) -> tuple[float, float, float, float]:
        return self.learning_rate, 0, 0, 0


@dataclass(frozen=True)
class Adagrad(Optimizer):
    """Adagrad, with the formula and defaults of `torch.optim.Adagrad`."""

    learning_rate: float = 0.01
    initial_accumulator_value: float = 0.0
    epsilon: float = 1e-10

    rule = Rule.ADAGRAD

    def slots(self) -> dict[str, float]:
        return {"accumulator": self.initial_accumulator_value}

    def constants(self, update: int) -> tuple[float, float, float, float]:
        return self.learning_rate, self.epsilon, 0, 0


@dataclass(frozen=True)
class RowWiseAdagrad(Adagrad):
    """Adagrad with one accumulator for a row, which sums the mean squares of its gradients."""

    rule = Rule.ROW_WISE_ADAGRAD
    is_row_wise = True


@dataclass(frozen=True)
class Adam(Optimizer):
    """Lazy Adam, with the formula and defaults of `torch.optim.SparseAdam`."""

    learning_rate: float = 0.001
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8

    rule = Rule.ADAM

    def slots(self) -> dict[str, float]:
        return {"mean": 0.0, "variance": 0.0}

    def constants(self, update: int) -> tuple[float, float, float, float]:
        correction = math.sqrt(1 - self.beta_2**update) / (1 - self.beta_1**update)
        return self.learning_rate * correction, 1 - self.beta_1, 1 - self.beta_2, self.epsilon


@dataclass(frozen=True)
class FTRL(Optimizer):
    """FTRL-Proximal, with the formula and defaults of `keras.optimizers.Ftrl`."""

    learning_rate: float = 0.001
    initial_accumulator_value: float = 0.1
    l1: float = 0.0
    l2: float = 0.0
    beta: float = 0.0

    rule = Rule.FTRL
    _positive = ("learning_rate", "initial_accumulator_value")

    def slots(self) -> dict[str, float]:
        return {"accumulator": self.initial_accumulator_value, "linear": 0.0}

    def constants(self, update: int) -> tuple[float, float, float, float]:
        return self.learning_rate, self.l1, 2 * self.l2 + self.beta / self.learning_rate, 0


class Step(NamedTuple):
    """One update as another library's optimizer would make it, on the rows that have a gradient."""

    rule: Optimizer
    scale: float = 1.0
    """What each gradient is multiplied by."""
    l2: float = 0.0
    """The multiple of each row that is added to its gradient."""
    shrink: float = 1.0
    """What each row is multiplied by first."""
