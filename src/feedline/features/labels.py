"""The names of classes, and the files that hold them."""

import errno
import operator
import os
from collections import Counter
from collections.abc import Iterable

from feedline.errors import DataLossError
from feedline.features.metadata_files import read_metadata
from feedline.io import gfile
from feedline.io.files import PathArg, atomic_write


class Labels:
    """A number of classes. Those without names are called "0", "1" and so on."""

    def __init__(self, count: int | None = None) -> None:
        self.count = None if count is None else operator.index(count)
        if self.count is not None and self.count < 0:
            raise ValueError(f"num_classes cannot be {count}")
        self._names: list[str] | None = None
        self._numbers: dict[str, int] = {}
        self._flawed_file: tuple[str, str] | None = None

    @property
    def names(self) -> list[str]:
        self._check_file()
        return list(self._names or map(str, range(self.count or 0)))

    def name_them(self, names: Iterable[str]) -> None:
        if isinstance(names, str | bytes):
            raise TypeError(f"names must be a list of names, not {names!r}")
        names = list(names)
        for name in names:
            if not isinstance(name, str):
                raise TypeError(f"a label's name is a str, not {name!r}")
            if not name or name != name.strip() or "\n" in name or "\r" in name:
                raise ValueError(
                    f"the label name {name!r} would change in a label file, which holds one name a "
                    "line: it cannot be empty, hold a line break, or start or end with a space"
                )
        if repeated := [name for name, uses in Counter(names).items() if uses > 1]:
            raise ValueError(f"the label name {repeated[0]!r} is given twice")
        if self.count not in (None, len(names)):
            raise ValueError(f"there are {self.count} classes, but {len(names)} names")
        if self._names not in (None, names):
            raise ValueError("the classes already have other names")
        self._adopt([str(name) for name in names])

    def _adopt(self, names: list[str]) -> None:
        self.count, self._names, self._flawed_file = len(names), names, None
        uses = Counter(names)
        self._numbers = {name: number for number, name in enumerate(names) if uses[name] == 1}

    def number_of(self, name: str) -> int:
        self._check_file()
        if name in self._numbers:
            return self._numbers[name]
        if self._names is None and name.isdecimal() and int(name) < (self.count or 0):
            return int(name)
        if self._names is None:
            raise ValueError(f"unknown label {name!r}: the {self.count} classes have no names")
        if name in self._names:
            raise ValueError(f"several classes are called {name!r}: give the number")
        more = ", ..." if len(self._names) > 10 else ""
        shown = ", ".join(map(repr, self._names[:10]))
        raise ValueError(f"unknown label {name!r}: the labels are {shown}{more}")

    def name_of(self, number: int) -> str:
        self._check_file()
        number = operator.index(number)
        if not 0 <= number < (self.count or 0):
            raise ValueError(f"label {number} is not one of the {self.count} classes")
        return str(number) if self._names is None else self._names[number]

    def save(self, folder: PathArg, feature_name: str | None) -> None:
        if self._names:
            with atomic_write(_file(folder, feature_name)) as file:
                file.write("".join(f"{name}\n" for name in self._names).encode())

    def load(self, folder: PathArg, feature_name: str | None) -> None:
        """A file that does not fit is an error once names are used, since numbers need none."""
        if "\0" in str(feature_name):  # No file has such a name.
            return
        path = _file(folder, feature_name)
        try:
            lines = read_lines(path)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENAMETOOLONG):
                return
            raise
        except DataLossError as error:
            self._flawed_file = path, str(error)
            return
        names = lines if len(lines) == self.count else list(filter(None, lines))
        if self.count not in (None, len(names)):
            self._flawed_file = path, f"{path} has {len(names)} names for {self.count} classes"
        elif self._names is None:
            self._adopt(names)

    def _check_file(self) -> None:
        if self._flawed_file is not None and self._names is None:
            raise DataLossError(self._flawed_file[1], path=self._flawed_file[0])


def read_lines(path: PathArg) -> list[str]:
    try:
        text = read_metadata(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        name = os.fsdecode(path)
        raise DataLossError(f"{name} is not UTF-8 text: {error}", path=name) from None
    return [line.strip() for line in text.removesuffix("\n").split("\n")]


def _file(folder: PathArg, feature_name: str | None) -> str:
    return gfile.join(folder, f"{feature_name}.labels.txt")
