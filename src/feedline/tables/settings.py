"""What is fixed when a table is made, and its stored form."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from feedline import limits
from feedline.backports import Self
from feedline.tables.checks import real_number, whole_number
from feedline.tables.keys import as_keys
from feedline.tables.optimizers import FTRL, SGD, Adagrad, Adam, Optimizer, RowWiseAdagrad
from feedline.tables.rows import STORED_AS

_MAX_DIM = 2**20
BLOOM_COUNTERS_PER_KEY = 12


@dataclass(frozen=True)
class CountAdmission:
    """Gives a key a row once it has been looked up `min_count` times, counted exactly."""

    min_count: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "min_count", whole_number("min_count", self.min_count, 1))


@dataclass(frozen=True)
class BloomAdmission:
    """Like `CountAdmission`, but counts in a Bloom filter sized for `capacity` distinct keys.

    A key is never admitted late. Within `capacity`, about 1% of rare keys are admitted early.
    """

    min_count: int
    capacity: int

    def __post_init__(self) -> None:
        most = limits.max_padded_bytes // BLOOM_COUNTERS_PER_KEY
        object.__setattr__(self, "min_count", whole_number("min_count", self.min_count, 1, 255))
        object.__setattr__(self, "capacity", whole_number("capacity", self.capacity, 1, most))


_OPTIMIZERS = {
    "sgd": SGD,
    "adagrad": Adagrad,
    "adam": Adam,
    "ftrl": FTRL,
    "row_wise_adagrad": RowWiseAdagrad,
}
_ADMISSIONS = {"count": CountAdmission, "bloom": BloomAdmission}


@dataclass
class Settings:
    dim: int
    key_dtype: str
    seed: int
    init_scale: float
    optimizer: Optimizer
    admission: CountAdmission | BloomAdmission | None
    follows: bool = False
    """Whether `optimizer` is only that of the latest step, since the table was given none."""
    dtype: str = "float32"
    padding_idx: Any = None

    def __post_init__(self) -> None:
        self.dim = whole_number("dim", self.dim, 1, _MAX_DIM)
        self.seed = whole_number("seed", self.seed, 0, 2**64 - 1)
        self.init_scale = real_number("init_scale", self.init_scale)
        if self.key_dtype not in ("int64", "bytes"):
            raise TypeError(f"key_dtype must be np.int64 or bytes, not {self.key_dtype}")
        if self.dtype not in STORED_AS:
            raise TypeError(f"dtype must be float32, float16 or bfloat16, not {self.dtype}")
        if self.padding_idx is not None:
            key = as_keys(self.padding_idx, self.strings)
            if key.ndim:
                raise TypeError(f"padding_idx must be one key, not {self.padding_idx!r}")
            self.padding_idx = key.item()
        if type(self.optimizer) not in _OPTIMIZERS.values():
            raise TypeError(
                "optimizer must be an instance of feedline.tables.SGD, Adagrad, Adam, FTRL or "
                f"RowWiseAdagrad, not {self.optimizer!r}"
            )
        if self.admission is not None and type(self.admission) not in _ADMISSIONS.values():
            raise TypeError(
                f"admission must be a CountAdmission or a BloomAdmission, not {self.admission!r}"
            )

    @property
    def strings(self) -> bool:
        return self.key_dtype == "bytes"

    def to_json(self) -> dict[str, Any]:
        defaults = {field.name: field.default for field in dataclasses.fields(self)}
        fields = {name: value for name, value in vars(self).items() if value != defaults[name]}
        if isinstance(self.padding_idx, bytes):
            fields["padding_idx"] = self.padding_idx.hex()
        return fields | {
            "optimizer": _to_json(self.optimizer, _OPTIMIZERS),
            "admission": self.admission and _to_json(self.admission, _ADMISSIONS),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        parts = {
            "optimizer": _from_json(stored["optimizer"], _OPTIMIZERS),
            "admission": stored["admission"] and _from_json(stored["admission"], _ADMISSIONS),
        }
        if isinstance(stored.get("padding_idx"), str):
            parts["padding_idx"] = bytes.fromhex(stored["padding_idx"])
        return cls(**(stored | parts))


def _to_json(part: Any, kinds: Mapping[str, type]) -> dict[str, Any]:
    name = next(name for name, kind in kinds.items() if type(part) is kind)
    return {"kind": name, **dataclasses.asdict(part)}


def _from_json(stored: dict[str, Any], kinds: Mapping[str, type]) -> Any:
    fields = dict(stored)
    return kinds[fields.pop("kind")](**fields)
