"""The elements of files whose format says what a record means: JSON, WebDataset, tf.data's own."""

from collections.abc import Mapping
from typing import Any

from feedline.engine.node import Node
from feedline.engine.one_to_one import SHARED_WORK, OneToOne
from feedline.errors import ParseError, SpecError
from feedline.io.records.element_format import ElementFormat
from feedline.io.records.json_rows import cause_of
from feedline.values.digest import digest_of
from feedline.values.elements import copied, normalize
from feedline.values.nest import Nest
from feedline.values.specs import conform
from feedline.wording import listing


class Decoded(OneToOne):
    name = "decode_records"
    traits = SHARED_WORK
    parallel_calls = None

    def __init__(self, files: Node, format: ElementFormat, signature: Nest = None) -> None:
        super().__init__(files)
        self.format, self.signature = format, signature

    @property
    def work_key(self) -> Any:
        return self.format

    def compute_spec(self) -> Nest:
        raise SpecError(
            f"the rows of a {self.input.name} may differ, so its type is unknown unless you pass "
            + ("columns=" if self.format.describe() == "webdataset" else "output_signature=")
        )

    def apply(self, value: bytes) -> Nest:
        return self.format.element(value)


class DecodedRows(Decoded):
    """For records that are dicts, of which some keys may be chosen and some have defaults."""

    def __init__(
        self,
        files: Node,
        format: ElementFormat,
        columns: tuple[str, ...] | None,
        defaults: Mapping[str, Any],
        signature: Nest,
    ) -> None:
        super().__init__(files, format, signature)
        self.columns, self.defaults = columns, copied(dict(defaults))
        if columns is not None and (others := sorted(set(defaults).difference(columns))):
            raise ValueError(f"defaults has {listing(others)}, which columns lacks")
        self.settings = digest_of((columns, sorted(self.defaults.items()), repr(signature)))

    @property
    def work_key(self) -> Any:
        return self.format, self.settings

    def describe(self) -> str:
        return f"{self.name}(settings={self.settings})"

    def apply(self, value: bytes) -> Nest:
        row = self.format.element(value)
        for key, default in self.defaults.items():
            if row.get(key) is None:
                row[key] = copied(default)
        if self.columns is not None:
            if lacking := [key for key in self.columns if key not in row]:
                raise ParseError(
                    f"The row lacks {listing(lacking)}, and has {listing(list(row), 12)}. Give it "
                    f"a value with defaults={{{lacking[0]!r}: ...}}.",
                    key=lacking[0],
                )
            row = {key: row[key] for key in self.columns}
        try:
            return _element(row) if self.signature is None else conform(self.signature, row)
        except UnicodeError as error:
            raise ParseError(cause_of(error, value)) from None
        except (TypeError, ValueError, OverflowError) as error:
            raise ParseError(f"The row does not fit output_signature: {error}") from None


def _element(value: Any) -> Any:
    """As `normalize`, but a list or an integer that no array holds exactly stays as it is."""
    kind = type(value)
    if kind is dict:
        return {key: _element(child) for key, child in value.items()}
    if kind is list:
        return normalize(value) if _is_array(value) else list(map(_element, value))
    return value if kind is int and not -(2**63) <= value < 2**63 else normalize(value)


def _is_array(items: list[Any]) -> bool:
    kinds = set(map(type, items))
    while kinds == {list} and len(set(map(len, items))) == 1:
        items = [each for inner in items for each in inner]
        kinds = set(map(type, items))
    if kinds == {int}:
        return all(-(2**63) <= each < 2**63 for each in (min(items), max(items)))
    if kinds == {int, float}:
        return all(abs(each) <= 2**53 for each in items if type(each) is int)
    return kinds in ({float}, {str}, {bool}, set())
