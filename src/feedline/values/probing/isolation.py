"""Private copies of a user's function and of what it can change, for calls on made-up elements."""

import copy
import functools
import inspect
import sys
import types
from argparse import Namespace
from collections import OrderedDict, deque
from contextlib import ExitStack, suppress
from enum import Enum
from typing import Any

import numpy as np

from feedline.values.probing.effects import SideEffect
from feedline.values.reach import is_users, names_in

_MAX_ITEMS = 10_000  # The items of a longer container are copied one level deep.
_MAX_BYTES = 16 << 20  # A larger array is shared, read-only.
_MAX_DEPTH = 40

_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})
_CONTAINERS = (OrderedDict, dict, list, set, deque, types.SimpleNamespace, Namespace)
_MEMOIZED = type(functools.cache(len))
_WRAPPERS = {
    types.MethodType: ("__func__", "__self__"),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}
_STATEFUL_METHODS = ("__next__", "put", "write", "send", "execute")


class _Unavailable:
    """Stands for something whose state cannot be copied."""

    def __getattr__(self, *_: Any) -> Any:
        raise SideEffect("an iterator, file, queue or connection would be used")

    __next__ = __iter__ = __enter__ = __exit__ = __call__ = __getattr__


class Copier:
    """Copies functions, their variables and the user's objects. Libraries' objects are shared."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._copies: dict[int, tuple[Any, Any]] = {}  # The original is held to keep its id taken.
        self._modules: dict[int, tuple[dict[str, Any], types.ModuleType]] = {}
        self._names: set[str] = set()

    def copy(self, value: Any, depth: int = 0) -> Any:
        if type(value) in _ATOMS or depth > _MAX_DEPTH:
            return value
        if id(value) not in self._copies:
            part = functools.partial(self.copy, depth=depth + 1)
            self._remember(value, self._new_copy(value, part))
        return self._copies[id(value)][1]

    def _remember(self, value: Any, private: Any) -> Any:
        self._copies[id(value)], self._copies[id(private)] = (value, private), (private, private)
        return private

    def _new_copy(self, value: Any, part: Any) -> Any:
        kind, torch = type(value), sys.modules.get("torch")
        if kind is types.FunctionType:
            return self._function(value, part)
        if kind in _WRAPPERS:
            return kind(*[part(getattr(value, name)) for name in _WRAPPERS[kind]])
        if kind in (types.BuiltinMethodType, types.MethodWrapperType):
            if type(owner := part(value.__self__)) is _Unavailable:
                return owner
            return value if owner is value.__self__ else getattr(owner, value.__name__)
        if kind is functools.partial:
            return functools.partial(part(value.func), *part(value.args), **part(value.keywords))
        if kind is _MEMOIZED and is_users(value.__module__):
            return functools.lru_cache(**value.cache_parameters())(part(value.__wrapped__))
        if kind in (tuple, frozenset):
            return kind((_each if kind is tuple else _keys)(part, list(value)))
        if kind is bytearray:
            return value.copy()
        if kind is dict and len(value) > _MAX_ITEMS and set(map(type, value.values())) <= _ATOMS:
            return value.copy()  # A large vocabulary, ten times faster than item by item.
        if isinstance(value, type):
            return self._class(value, part)
        if isinstance(value, types.ModuleType):
            return self._module(vars(value), part) if is_users(value.__name__) else value
        if isinstance(value, np.ndarray):
            private = value.copy() if value.nbytes <= _MAX_BYTES else value.view()
            private.flags.writeable = value.flags.writeable and value.nbytes <= _MAX_BYTES
            return private
        if torch and isinstance(value, torch.Tensor):
            is_small = kind is torch.Tensor and value.numel() * value.element_size() <= _MAX_BYTES
            return value.clone() if is_small else value
        if isinstance(value, _CONTAINERS) or is_users(kind.__module__):
            return self._object(value, part(kind), part)
        if value is sys.stdout or value is sys.stderr or kind.__module__.startswith("tqdm"):
            return value
        is_stateful = any(hasattr(kind, name) for name in _STATEFUL_METHODS)
        return _Unavailable() if is_stateful and not np.isscalar(value) else value

    def _function(self, function: Any, part: Any) -> Any:
        code, scope, cells = function.__code__, function.__globals__, function.__closure__ or ()
        is_own = is_users(scope.get("__name__"))
        # A library's closure may be a wrapper around the user's function.
        if not is_own and not code.co_flags & inspect.CO_NESTED:
            return function
        new = [(c, self._remember(c, types.CellType())) for c in cells if id(c) not in self._copies]
        closure = tuple(self._copies[id(cell)][1] for cell in cells)
        own_scope = vars(self._module(scope, None)) if is_own else scope
        private = types.FunctionType(code, own_scope, function.__name__, None, closure)
        self._remember(function, private)
        for name in "__qualname__", "__defaults__", "__kwdefaults__", "__dict__":
            setattr(private, name, part(getattr(function, name)))
        for cell, own_cell in new:
            with suppress(ValueError):  # The cell is empty.
                own_cell.cell_contents = part(cell.cell_contents)
        if is_own:
            self._names |= names_in(code)
            for original, _ in list(self._modules.values()):
                self._module(original, part)
        return private

    def _module(self, scope: dict[str, Any], part: Any) -> types.ModuleType:
        """Of a module's variables, only those that some code names are copied."""
        if id(scope) not in self._modules:
            module = types.ModuleType(str(scope.get("__name__")))
            vars(module).update(scope)
            self._modules[id(scope)] = self._modules[id(vars(module))] = scope, module
        scope, module = self._modules[id(scope)]
        for name in self._names & scope.keys() if part else ():
            if vars(module).get(name, self) is scope[name]:
                vars(module)[name] = part(scope[name])
        return module

    def _class(self, kind: type, part: Any) -> type:
        """`isinstance` and specs need the class itself, so it holds the copies until cleanup."""
        self._remember(kind, kind)
        if is_users(kind.__module__) and not issubclass(kind, Enum):
            attributes = dict(vars(kind))
            self._cleanup.callback(_restore, kind, attributes)
            for name, value in attributes.items():
                is_special = name.startswith("__") and not isinstance(value, types.FunctionType)
                if not is_special and (private := part(value)) is not value:
                    type.__setattr__(kind, name, private)
            part(kind.__bases__)
        return kind

    def _object(self, value: Any, kind: Any, part: Any) -> Any:
        """Not by `copy.copy`, which would run the class's `__getattr__` and `__getstate__`."""
        base: Any = next((each for each in kind.__mro__ if each in _CONTAINERS), object)
        if isinstance(value, Enum) or hasattr(kind, "__del__"):
            return value
        try:
            private = self._remember(value, base.__new__(kind))
        except TypeError:  # It has another built-in base.
            return value
        for slot in (each for owner in kind.__mro__ for each in vars(owner).values()):
            if isinstance(slot, types.MemberDescriptorType) and slot.__name__[:2] != "__":
                with suppress(AttributeError):
                    slot.__set__(private, part(slot.__get__(value)))
        if kind.__dictoffset__ and vars(value) is value:  # Its keys are its attributes.
            object.__setattr__(private, "__dict__", private)
        elif kind.__dictoffset__:
            vars(private).update({name: part(each) for name, each in vars(value).copy().items()})
        if base in (dict, OrderedDict):
            keys, items = list(base.keys(value)), list(base.values(value))
            base.__init__(private, zip(_keys(part, keys), _each(part, items), strict=False))
        elif hasattr(base, "__iter__"):
            items = (_keys if base is set else _each)(part, list(base.__iter__(value)))
            base.__init__(private, items, *[value.maxlen] if base is deque else [])
        return private


def _each(part: Any, items: list[Any]) -> list[Any]:
    if len(items) <= _MAX_ITEMS:
        return list(map(part, items))
    is_flat = set(map(type, items)).isdisjoint(_CONTAINERS)
    return items if is_flat else [copy.copy(v) if type(v) in _CONTAINERS else v for v in items]


def _keys(part: Any, keys: list[Any]) -> list[Any]:
    """A key with a hash of its own stays, because its copy may be incomplete as yet."""
    by_identity: Any = object.__hash__
    return [part(key) if type(key).__hash__ is by_identity else key for key in keys]


def _restore(kind: type, attributes: dict[str, Any]) -> None:
    for name in vars(kind).keys() - attributes.keys():
        type.__delattr__(kind, name)
    for name, value in attributes.items():
        if name not in vars(kind) or vars(kind)[name] is not value:
            type.__setattr__(kind, name, value)
