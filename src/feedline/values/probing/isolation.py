"""Private copies of a user's function and of what it can change, for calls on made-up elements."""

import copy
import functools
import inspect
import itertools
import sys
import types
import warnings
from argparse import Namespace
from collections import defaultdict, deque
from contextlib import suppress
from enum import Enum
from typing import Any, NoReturn

import numpy as np

from feedline.values.reach import is_users, names_in

_MOST_ITEMS = 10_000
"""Of a longer container, only the items that are containers themselves are copied, one level."""
_MOST_BYTES = 16 << 20
"""A larger array is lent read-only."""
_MOST_DEPTH = 40

_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})
_CONTAINERS = (dict, list, set, deque, bytearray)
_MEMOIZED = type(functools.cache(len))
_SIGNS_OF_STATE = ("__next__", "put", "write", "send", "execute")


class Withheld:
    """Stands for something whose state cannot be copied, such as a file or a queue."""

    def __init__(self, kind: type) -> None:
        self.__kind = kind

    def __refuse(self, *_: Any) -> NoReturn:
        raise RuntimeError(f"a {self.__kind.__name__} is used, which made-up calls would disturb")

    __getattr__ = __next__ = __iter__ = __enter__ = __call__ = __refuse

    def __exit__(self, *_: Any) -> None:
        pass


class Isolation:
    """A class keeps its identity, so its attributes are exchanged for copies until `close`."""

    def __init__(self) -> None:
        self._copies: dict[int, tuple[Any, Any]] = {}
        self._scopes: list[tuple[dict[str, Any], dict[str, Any]]] = []
        """Each user's module that is named, with its copy."""
        self._names: set[str] = set()
        self._classes: dict[type, dict[str, Any]] = {}
        self._depth = 0

    def close(self) -> None:
        for kind, attributes in self._classes.items():
            for name in vars(kind).keys() - attributes.keys():
                type.__delattr__(kind, name)
            for name, value in attributes.items():
                if vars(kind).get(name, self) is not value:
                    type.__setattr__(kind, name, value)

    def of(self, value: Any) -> Any:
        if type(value) in _ATOMS or self._depth > _MOST_DEPTH:
            return value
        if id(value) not in self._copies:
            self._depth += 1
            try:
                self._note(value, self._copy(value))
            finally:
                self._depth -= 1
        return self._copies[id(value)][1]

    def _note(self, value: Any, private: Any) -> Any:
        self._copies[id(value)], self._copies[id(private)] = (value, private), (private, private)
        return private

    def _copy(self, value: Any) -> Any:
        kind = type(value)
        if kind is types.FunctionType:
            return self._function(value)
        if kind is types.MethodType:
            return types.MethodType(self.of(value.__func__), self.of(value.__self__))
        if kind in (types.BuiltinMethodType, types.MethodWrapperType):
            owner = self.of(value.__self__)
            if isinstance(owner, Withheld):
                return owner
            return value if owner is value.__self__ else getattr(owner, value.__name__)
        if kind is functools.partial:
            return functools.partial(
                self.of(value.func), *self.of(value.args), **self.of(value.keywords)
            )
        if kind is _MEMOIZED and is_users(value.__module__):
            return functools.lru_cache(**value.cache_parameters())(self.of(value.__wrapped__))
        if kind in (staticmethod, classmethod):
            return kind(self.of(value.__func__))
        if kind is property:
            return property(self.of(value.fget), self.of(value.fset), self.of(value.fdel))
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, types.ModuleType):
            return self._module(value) if is_users(value.__name__) else value
        if kind is tuple:
            return tuple(map(self.of, value)) if len(value) <= _MOST_ITEMS else value
        return self._container(value) if isinstance(value, _CONTAINERS) else self._object(value)

    def _function(self, function: Any) -> Any:
        scope = function.__globals__
        is_own = is_users(scope.get("__name__"))
        # A library's closure may be a wrapper around the user's function.
        if not is_own and not function.__code__.co_flags & inspect.CO_NESTED:
            return function
        cells = function.__closure__ or ()
        new = [cell for cell in cells if id(cell) not in self._copies]
        for cell in new:
            self._note(cell, types.CellType())
        closure = tuple(self._copies[id(cell)][1] for cell in cells)
        own_scope = self._scope(scope) if is_own else scope
        private = types.FunctionType(function.__code__, own_scope, function.__name__, None, closure)
        self._note(function, private)
        private.__qualname__ = function.__qualname__
        private.__defaults__ = self.of(function.__defaults__)
        private.__kwdefaults__ = self.of(function.__kwdefaults__)
        vars(private).update(self.of(vars(function)))
        for cell in new:
            with suppress(ValueError):  # It is empty.
                self._copies[id(cell)][1].cell_contents = self.of(cell.cell_contents)
        if is_own:
            names = names_in(function.__code__)
            self._names |= names
            for each in [(scope, own_scope), *self._scopes]:
                self._copy_entries(*each, names)
        return private

    def _scope(self, scope: dict[str, Any]) -> dict[str, Any]:
        if id(scope) not in self._copies:
            module = types.ModuleType(str(scope.get("__name__")))
            vars(module).update(scope)
            self._note(scope, vars(module))
            self._copies[-id(scope)] = scope, module
        private: dict[str, Any] = self._copies[id(scope)][1]
        return private

    def _module(self, module: types.ModuleType) -> Any:
        scope = vars(module)
        self._scopes.append((scope, self._scope(scope)))
        private = self._note(module, self._copies[-id(scope)][1])
        self._copy_entries(scope, vars(private), frozenset(self._names))
        return private

    def _copy_entries(
        self, scope: dict[str, Any], private: dict[str, Any], names: frozenset[str]
    ) -> None:
        for name in names:
            if name in scope and private.get(name) is scope[name]:
                private[name] = self.of(scope[name])

    def _class(self, kind: type) -> type:
        self._note(kind, kind)
        if is_users(kind.__module__) and not issubclass(kind, Enum):
            self._classes[kind] = dict(vars(kind))
            for name, value in self._classes[kind].items():
                is_special = name.startswith("__") and not isinstance(value, types.FunctionType)
                if not is_special and (private := self.of(value)) is not value:
                    type.__setattr__(kind, name, private)
            self.of(kind.__bases__)
        return kind

    def _container(self, value: Any) -> Any:
        private = self._note(value, copy.copy(value))
        if isinstance(value, defaultdict):
            private.default_factory = self.of(value.default_factory)
        if isinstance(value, dict | list | deque):
            items = dict.values(private) if isinstance(value, dict) else private
            if not _ATOMS.issuperset(map(type, items)):
                of = self.of if len(value) <= _MOST_ITEMS else _shallow
                for key, item in list(
                    private.items() if isinstance(value, dict) else enumerate(private)
                ):
                    private[key] = of(item)
        self.of(type(value))
        self._copy_attributes(private)
        return private

    def _object(self, value: Any) -> Any:
        kind, torch = type(value), sys.modules.get("torch")
        if isinstance(value, np.ndarray):
            private = value.copy() if value.nbytes <= _MOST_BYTES else value.view()
            private.flags.writeable = value.flags.writeable and value.nbytes <= _MOST_BYTES
            return private
        if torch and isinstance(value, torch.Tensor):
            is_small = kind is torch.Tensor and value.numel() * value.element_size() <= _MOST_BYTES
            return value.clone() if is_small else value
        if is_users(kind.__module__) or kind in (types.SimpleNamespace, Namespace):
            self.of(kind)
            return self._instance(value)
        if kind.__module__.startswith("tqdm") or value is sys.stdout or value is sys.stderr:
            return value
        if isinstance(value, np.generic) or not any(hasattr(kind, n) for n in _SIGNS_OF_STATE):
            return value
        if kind.__module__ in ("builtins", itertools.__name__):
            with suppress(TypeError), warnings.catch_warnings():
                warnings.simplefilter("ignore", DeprecationWarning)
                return copy.deepcopy(value)
        return Withheld(kind)

    def _instance(self, value: Any) -> Any:
        if isinstance(value, Enum) or hasattr(type(value), "__del__"):
            return value
        try:
            private = self._note(value, object.__new__(type(value)))
        except TypeError:  # It has a built-in base.
            is_plain = type(value) is types.SimpleNamespace
            if not is_plain:
                return value
            private = self._note(value, types.SimpleNamespace())
        for base in type(value).__mro__:
            for slot in vars(base).values():
                if isinstance(slot, types.MemberDescriptorType) and slot.__name__[:2] != "__":
                    with suppress(AttributeError):
                        slot.__set__(private, self.of(slot.__get__(value)))
        if hasattr(value, "__dict__"):
            vars(private).update(vars(value))
        self._copy_attributes(private)
        return private

    def _copy_attributes(self, private: Any) -> None:
        attributes = getattr(private, "__dict__", {})
        if attributes is not private:
            for name, value in list(attributes.items()):
                attributes[name] = self.of(value)


def _shallow(item: Any) -> Any:
    return item.copy() if type(item) in _CONTAINERS else item
