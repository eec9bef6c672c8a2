"""Fingerprints functions, classes and objects, with everything that they name."""

import builtins
import functools
import gc
import importlib
import importlib.util
import inspect
import os
import random
import sys
import types
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from feedline.fingerprints import own_changes
from feedline.fingerprints.bytecode import LOOKUP, Chain, Uses, uses_of
from feedline.fingerprints.libraries import library_of
from feedline.fingerprints.sources import version_of
from feedline.fingerprints.values import UnknownValueError, ValueDigests, combined

_WHOLE: set[Chain] = {()}
_ABSENT = ("absent",)
_MEMO = "<memo>"
_MEMOIZED = type(functools.cache(len))
_ENTRY_POINTS = {"__call__", "__iter__", "__next__", "__getitem__", "forward"}
_BEYOND_SIGHT = (builtins.eval, builtins.exec, builtins.globals, builtins.input)
_FILE_QUESTIONS = {"exists", "lexists", "isfile", "isdir", "is_file", "is_dir", "getsize"}
"""Python reports no event for these, so the files that they ask about are not known."""
_RANK_QUERIES = {"get_rank", "get_world_size", "process_index", "process_count"}
_ROUTINES = (
    types.BuiltinFunctionType,
    types.MethodWrapperType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.ClassMethodDescriptorType,
    types.GetSetDescriptorType,
    types.MemberDescriptorType,
)


class Variable(NamedTuple):
    """A global, a variable of a closure, a default or an attribute, as it was found."""

    holder: Any
    name: str
    read: Callable[[], Any]
    chains: set[Chain]
    digest: bytes


class CodeDigests(ValueDigests):
    def __init__(self, is_lenient: bool) -> None:
        """With `is_lenient`, what cannot be fingerprinted is known by its name or type alone."""
        super().__init__()
        self.is_lenient = is_lenient
        self.variables: list[Variable] = []
        self.code: set[bytes] = set()
        self.inherited: dict[str, str] = {}
        """The files that earlier passes may have left in these variables, and their versions."""
        self._uses: list[tuple[str | None, Uses]] = []
        """Each function's, with the name of the method through which alone it was reached."""
        self._method: str | None = None
        self._bound: dict[tuple[int, int], tuple[Any, bytes]] = {}
        self._in_library = False

    def written(self) -> set[str]:
        """The names that the functions edit. A method counts only if something calls it."""
        called: set[str | None] = {None, *_ENTRY_POINTS}
        while True:
            reached = [uses for method, uses in self._uses if method in called]
            names = {name for uses in reached for name in uses.names}
            if names <= called:
                return {_MEMO}.union(*(uses.written for uses in reached))
            called |= names

    def of_variable(
        self, holder: Any, name: str, read: Callable[[], Any], chains: set[Chain] = _WHOLE
    ) -> bytes:
        try:
            digest = self.of_used(read(), chains)
        except UnknownValueError as error:
            error.trail.append(name)
            raise
        change = own_changes.recall(holder, name, digest)
        if change and all(version_of(path) == old for path, old in change.versions.items()):
            digest = change.before
            self.inherited |= change.versions
        self.variables.append(Variable(holder, name, read, chains, digest))
        return combined(name, digest)

    def _of_entry(self, holder: Any, name: str, chains: set[Chain] = _WHOLE) -> bytes:
        entries = holder if type(holder) is dict else vars(holder)
        return self.of_variable(holder, name, lambda: entries.get(name, _ABSENT), chains)

    def of_used(self, value: Any, chains: set[Chain]) -> bytes:
        """Only the parts of a value that the code takes from it, where that is certain."""
        firsts = {chain[0] if chain else "" for chain in chains}
        if type(value) is dict and firsts <= {LOOKUP, "get"}:
            return self.of_table(value)
        if isinstance(value, types.ModuleType) and library_of(value.__name__):
            used = (self._of_surroundings(value, chain) for chain in sorted(chains))
            return combined(self.of(value), *used)
        kinds = {name: _kind_of_attribute(value, name) for name in sorted(firsts)}
        if None in kinds.values():
            return self.of(value)
        parts = []
        for name, kind in kinds.items():
            rests = {chain[1:] for chain in chains if chain[0] == name}
            if kind == "entry":
                parts.append(self._of_entry(value, name, rests))
            else:
                read = functools.partial(getattr, value, name, _ABSENT)
                parts.append(self.of_variable(value, name, read, rests))
        return combined("parts", *parts)

    def _of_surroundings(self, module: types.ModuleType, chain: Chain) -> bytes:
        """What a function asks a library about this process."""
        name = ".".join((module.__name__, *chain[:1]))
        if name in ("sys.modules", "sys.stdin"):
            self._refuse(name)
        if name == "sys.argv":
            return self.of_all(sys.argv[1:])
        return self.of(_answer(module, chain))

    def _refuse(self, what: str) -> None:
        if not self.is_lenient:
            raise UnknownValueError(what)

    def compute(self, value: Any) -> bytes:
        # Half of a library's object, such as a client without its socket, is not a steady key.
        is_outermost = not self._in_library and not _is_transparent(type(value))
        self._in_library |= is_outermost
        try:
            return self._compute(value)
        except UnknownValueError:
            if not self.is_lenient or (self._in_library and not is_outermost):
                raise
            return combined("unknown", type(value).__qualname__)
        finally:
            self._in_library &= not is_outermost

    def _compute(self, value: Any) -> bytes:
        if isinstance(value, types.FunctionType):
            return self._of_function(value)
        if isinstance(value, types.MethodType):
            return self._of_method(value.__func__, value.__self__)
        if isinstance(value, types.CodeType):
            return self._of_code(value)
        if isinstance(value, type):
            return self._of_class(value)
        if isinstance(value, types.ModuleType):
            if library := library_of(value.__name__):
                return combined(library, value.__name__)
            return self._of_entries(value, filter(_is_ordinary, vars(value)))
        if isinstance(value, _ROUTINES):
            owner = getattr(value, "__self__", getattr(value, "__objclass__", None))
            return self.of_all((value.__qualname__, None if _is_global_rng(owner) else owner))
        if isinstance(value, property):
            return self.of_all((value.fget, value.fset))
        if isinstance(value, staticmethod | classmethod):
            return self.of_all((type(value), value.__func__))
        if isinstance(value, functools.cached_property):
            return self.of(value.func)
        if isinstance(value, functools.partial):
            keywords = self._of_entries(value.keywords, value.keywords)
            return combined(self.of_all((type(value), value.func, value.args)), keywords)
        if isinstance(value, _MEMOIZED):
            if library_of(value.__module__):
                return self.of(value.__wrapped__)
            memo = self.of_variable(value, _MEMO, functools.partial(_memo_of, value))
            return combined(self.of(value.__wrapped__), memo)
        if value is os.environ:
            return combined("environ")  # `_of_function` takes the variables that are named.
        if type(value).__name__ == "PjitFunction":
            return self.of_all((type(value), value.__wrapped__))
        return super().compute(value)

    def _of_entries(self, holder: Any, names: Iterable[str]) -> bytes:
        return combined(*(self._of_entry(holder, name) for name in sorted(names)))

    def of_object(self, value: Any) -> bytes:
        kind = type(value)
        is_plain = all(library_of(base.__module__) is None for base in kind.__mro__[:-1])
        if is_plain and hasattr(value, "__dict__") and not hasattr(kind, "__slots__"):
            # Its own `__getstate__` may leave out what it works with.
            return combined(self.of(kind), self._of_entries(value, vars(value)))
        return super().of_object(value)

    def of_state(self, value: Any, state: Any) -> bytes:
        if type(state) is not dict or not all(type(name) is str for name in state):
            return self.of(state)
        kind, entries = type(value), getattr(value, "__dict__", {})
        if library_of(kind.__module__) is None and state.keys() <= entries.keys():
            return self._of_entries(value, state)
        lazy = functools.cached_property
        kept = {k: v for k, v in state.items() if not isinstance(getattr(kind, k, None), lazy)}
        return self.of_table(kept)

    def _of_code(self, code: types.CodeType) -> bytes:
        """Without its file, its lines and its name."""
        counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
        flags = code.co_flags & ~inspect.CO_NESTED
        names = code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
        body = code.co_code, getattr(code, "co_exceptiontable", b""), repr((counts, flags, names))
        return combined(*body, self.of_all(code.co_consts))

    def _of_function(self, function: Any) -> bytes:
        if hasattr(function, "dispatch") and hasattr(function, "registry"):
            return self.of(function.registry)  # Of `functools.singledispatch`.
        library = library_of(function.__globals__.get("__name__"))
        if library is None:
            return self._of_own_function(function)
        if function.__name__ in _FILE_QUESTIONS and function.__module__ == "genericpath":
            self._refuse(f"what {function.__name__}() finds")
        place = f"{function.__code__.co_name}:{function.__code__.co_firstlineno}"
        name = combined(library, function.__globals__["__name__"], place)
        if library_of(function.__module__) and "<" not in function.__qualname__:
            module = sys.modules.get(function.__module__)
            if _found(module, function.__qualname__.split(".")) is function:
                asked = _answer(module, (function.__name__,))
                return combined(name, function.__qualname__, self.of(asked))
        # It was made by a call, and may hold a user's function or settings.
        cells = map(_content, function.__closure__ or ())
        return combined(name, self.of_all((*cells, function.__defaults__, function.__kwdefaults__)))

    def _of_own_function(self, function: Any) -> bytes:
        code, scope = function.__code__, function.__globals__
        uses, parts = uses_of(code), [self.of(code)]
        self.code.add(parts[0])
        self._uses.append((self._method, uses))
        if self._method is None and (questions := uses.names & _FILE_QUESTIONS):
            self._refuse(f"what {min(questions)}() finds")
        for name, chains in sorted(uses.globals.items()):
            if name in scope:
                parts.append(self._of_entry(scope, name, chains))
            elif getattr(builtins, name, None) in _BEYOND_SIGHT:
                self._refuse(f"what {name}() reaches")
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            chains = uses.variables.get(name) or _WHOLE
            parts.append(self.of_variable(cell, name, functools.partial(_content, cell), chains))
        names = reversed(code.co_varnames[: code.co_argcount])
        defaults = dict(zip(names, reversed(function.__defaults__ or ()), strict=False))
        for name, default in (defaults | (function.__kwdefaults__ or {})).items():
            parts.append(self.of_variable(function, name, _constant(default)))
        parts.append(self._of_entries(function, filter(_is_ordinary, vars(function))))
        parts += [self._of_import(scope, *each) for each in uses.imports]
        if not uses.names.isdisjoint(("environ", "getenv")):
            held = [scope.get(name) for name in uses.globals] + list(defaults.values())
            held += map(_content, function.__closure__ or ())
            asked = sorted(uses.strings.union(text for text in held if type(text) is str))
            parts.append(self.of_all(os.environ.get(name) for name in asked if name.isascii()))
        return combined(*parts)

    def _of_import(self, scope: dict[str, Any], name: str, taken: tuple[str, ...]) -> bytes:
        """An import inside a function. A module of the user's is imported now."""
        try:
            name = importlib.util.resolve_name(name, scope.get("__package__"))
            if library := library_of(name):
                return combined(library)
            top = builtins.__import__(name, fromlist=taken)
        except ImportError:
            return combined("absent")
        return self.of_used(top, {(each,) for each in taken} or _WHOLE)

    def _of_method(self, function: Any, owner: Any) -> bytes:
        if _is_global_rng(owner):
            return self.of(function)
        code = getattr(function, "__code__", None)
        is_own = isinstance(function, types.FunctionType) and not library_of(function.__module__)
        # `super()` uses the object without naming it.
        if not (is_own and code and code.co_argcount) or "__class__" in code.co_freevars:
            return self.of_all((function, owner))
        key = id(function), id(owner)
        if key not in self._bound:
            self._bound[key] = owner, combined("recursion", code.co_name)
            chains = uses_of(code).variables.get(code.co_varnames[0], set())
            self._bound[key] = owner, combined(self.of(function), self.of_used(owner, chains))
        return self._bound[key][1]

    def _of_class(self, kind: type) -> bytes:
        module = kind.__module__
        library = library_of(module)
        # Some libraries make classes for the user, as `make_dataclass` does.
        is_found = _found(sys.modules.get(module), kind.__qualname__.split(".")) is kind
        if library and (is_found or not any(map(_is_own_function, vars(kind).values()))):
            return combined(library, module, kind.__qualname__, repr(vars(kind).get("_fields")))
        parts, outer = [self.of_all((kind.__name__, *kind.__bases__))], self._method
        try:
            for name, member in sorted(vars(kind).items()):
                is_method = isinstance(member, types.FunctionType | staticmethod | classmethod)
                if is_method or (_is_ordinary(name) and name != "_abc_impl"):
                    self._method = name
                    parts.append(self._of_entry(kind, name))
        finally:
            self._method = outer
        return combined(*parts)


def _kind_of_attribute(value: Any, name: str) -> str | None:
    """An "entry" of the object's own, one that is safe to "get", or None if in doubt."""
    kind = type(value)
    if not name or name == LOOKUP or not _is_ordinary(name) or isinstance(value, type):
        return None
    if kind.__name__ == "FlagValues":  # Abseil's.
        return "get" if name in value and value.is_parsed() else None
    if isinstance(value, types.ModuleType):
        return "entry" if name in vars(value) else None
    is_namespace = kind.__name__ in ("Namespace", "SimpleNamespace")
    if library_of(kind.__module__) and not is_namespace:
        return None
    member = inspect.getattr_static(kind, name, _ABSENT)
    if name in getattr(value, "__dict__", ()):
        return None if hasattr(type(member), "__set__") else "entry"
    return "get" if isinstance(member, types.FunctionType | staticmethod | int | str) else None


def _answer(module: Any, chain: Chain) -> Any:
    """What a library's function says of this process's rank, if it is one that does."""
    with suppress(Exception):
        if chain[-1] in _RANK_QUERIES:
            return int(_found(module, chain)())
        if chain[-1] == "get_worker_info":
            worker = _found(module, chain)()
            return worker.id, worker.num_workers
    return None


def _found(value: Any, names: Iterable[str]) -> Any:
    for name in names:
        value = getattr(value, name, None)
    return value


def _memo_of(function: Any) -> list[Any]:
    """The arguments and results that `functools.lru_cache` holds, such as a loaded vocabulary."""
    is_unbounded = function.cache_info().maxsize is None
    held = [part for part in gc.get_referents(function) if part is not vars(function)]
    held = held[: next(n for n, part in enumerate(held) if part is function.__wrapped__) + 2]
    return [held[-1]] if is_unbounded else [part for part in held[:-2] if type(part) is not type]


def _content(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


def _constant(value: Any) -> Callable[[], Any]:
    return lambda: value


def _is_ordinary(name: str) -> bool:
    return not (name.startswith("__") and name.endswith("__"))


def _is_own_function(value: Any) -> bool:
    return isinstance(value, types.FunctionType) and not library_of(value.__module__)


def _is_transparent(kind: type) -> bool:
    """Whether the parts of such an object are the user's business, or feedline's."""
    package = str(kind.__module__).partition(".")[0]
    holders = ("builtins", "functools", "types", "argparse", "collections", "feedline")
    return package in holders or library_of(package) is None


def _is_global_rng(value: Any) -> bool:
    return value is random.random.__self__ or value is np.random.rand.__self__  # type: ignore[attr-defined]
