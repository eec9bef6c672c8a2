"""Tells a function that does nothing but parse its record, and runs that on many at once.

Its bytecode must be a straight line that only loads names, builds containers, picks entries and
calls. Each name that it loads, with its stored attributes, must be plain data, a dtype, a feature's
class or a parser. Such a function can have no effect but its parse, so a copy of it is run once for
the whole block, with a stand-in for the parser.
"""

import dis
import inspect
import itertools
import sys
import types
from collections import ChainMap
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, cast, get_args

import numpy as np

from feedline.errors import ParseError
from feedline.io import examples
from feedline.io.examples import ExampleParser
from feedline.io.examples.features import Feature
from feedline.io.examples.parser import parsers_in_use
from feedline.io.examples.parsing import parser_for, sequence_parser_for
from feedline.ops.functions import Function
from feedline.values import columns, nest
from feedline.values.columns import Column
from feedline.values.elements import fresh
from feedline.values.nest import Nest

Parser = Any
"""It has `output_spec`, and `_parse_columns` for the leaves of that."""

_CSV_MODULE = "feedline.io.tabular.csv_parser"
_NAME_LOADS = ("LOAD_GLOBAL", "LOAD_DEREF")
_HARMLESS = (
    *("BINARY_SUBSCR", "BUILD_CONST_KEY_MAP", "BUILD_LIST", "BUILD_MAP", "BUILD_TUPLE", "CALL"),
    *("COPY_FREE_VARS", "DICT_UPDATE", "EXTENDED_ARG", "KW_NAMES", "LIST_EXTEND", "LOAD_CONST"),
    *("LOAD_FAST", "LOAD_SMALL_INT", "MAP_ADD", "NOP", "PRECALL", "PUSH_NULL", "RESUME"),
    *("RETURN_VALUE", "STORE_FAST", "POP_TOP", "UNPACK_SEQUENCE", "UNPACK_EX", "SWAP"),
    *("BUILD_SLICE", "BINARY_SLICE"),
)
_FEATURES = get_args(Feature)
_INERT = (*_FEATURES, bytes, tuple, dict, zip, np.int32, np.int64, np.float32, np.float64)
"""Calling these makes a value and changes nothing."""
_ATOMS = {type(None), bool, int, float, bytes, str, *_FEATURES}
_COMPUTED = (property, classmethod, types.GetSetDescriptorType)


class _Marker:
    """Stands for the record or for a leaf of its parse. A function can only pass it on."""

    __hash__ = __repr__ = None  # type: ignore[assignment]

    def __init__(self, number: int | None = None) -> None:
        self.number = number


_RECORD = _Marker()


@lru_cache(256)
def _loaded_names(code: types.CodeType, own: str | None) -> list[list[str]] | None:
    """Each name that the code loads, with its attributes. None unless it is a straight line.

    `own` is a method's name for its object.
    """
    chains: list[list[str]] = []
    is_in_chain = False
    for step in dis.get_instructions(code):
        name = step.opname
        locals_used = [*step.argval] if type(step.argval) is tuple else [step.argval]
        is_own = "FAST" in name and own in locals_used
        if is_own and (own in locals_used[:-1] or "LOAD_FAST" not in name):
            return None
        if is_own or name in _NAME_LOADS:
            chains.append([locals_used[-1]])
            is_in_chain = True
        elif name in ("LOAD_ATTR", "LOAD_METHOD") and is_in_chain:
            chains[-1].append(step.argval)
        elif name in ("LOAD_ATTR", "LOAD_METHOD") and step.argval == "pop":
            continue  # Only what the function has made itself can be edited.
        elif name.startswith(_HARMLESS) or (name, step.argrepr) == ("BINARY_OP", "[]"):
            is_in_chain = is_in_chain and name == "EXTENDED_ARG"
        else:
            return None
    return None if code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE) else chains


def _frozen(value: Any) -> Any:
    """Plain data in a form that cannot be edited."""
    if type(value) is dict and _ATOMS.issuperset(map(type, value)):
        is_flat = _ATOMS.issuperset(map(type, value.values()))
        return types.MappingProxyType(
            value if is_flat else {key: _frozen(child) for key, child in value.items()}
        )
    if value is str:  # As a dtype. A call would show that a list has become a tuple.
        return np.dtype(str)
    if type(value) in (list, tuple):
        return tuple(map(_frozen, value))
    if type(value) in _ATOMS or any(value is each for each in _INERT):
        return value
    raise TypeError


def _stored_attribute(holder: Any, name: str) -> Any:
    """Raises TypeError if reading it would run the user's code, as a property does."""
    if type(holder) not in (types.ModuleType, ExampleParser):
        getter = getattr(type(inspect.getattr_static(holder, name)), "__get__", None)
        is_plain = isinstance(getter, types.WrapperDescriptorType | None) and not isinstance(
            inspect.getattr_static(holder, name), _COMPUTED
        )
        if not is_plain or not isinstance(
            type(holder).__getattribute__, types.WrapperDescriptorType
        ):
            raise TypeError
    return getattr(holder, name)


def _stand_in(value: Any, parse: Callable[..., Any], chains: Sequence[Sequence[str]] = ()) -> Any:
    """The value with `parse` for its parsers. Raises TypeError if using it could have effects."""
    if attributes := {chain[0] for chain in chains if chain}:
        if not all(chains):
            raise TypeError
        below = {name: [chain[1:] for chain in chains if chain[0] == name] for name in attributes}
        parts = {
            name: _stand_in(_stored_attribute(value, name), parse, below[name])
            for name in attributes
        }
        return types.SimpleNamespace(**parts)
    if type(value) is types.FunctionType and (stand_in := _parsing_function(value, parse)):
        return stand_in
    if type(value) is types.MethodType and value.__func__ is ExampleParser.parse_one:
        value = value.__self__
    if type(value) is ExampleParser:
        return partial(parse, value)
    if type(value) is partial:
        return partial(
            _stand_in(value.func, parse), *_frozen(value.args), **_frozen(value.keywords)
        )
    if type(value) is types.MethodType and type(value.__func__) is types.FunctionType:
        return _copy_of(value.__func__, parse, value.__self__)
    return _copy_of(value, parse) if type(value) is types.FunctionType else _frozen(value)


def _parsing_function(function: types.FunctionType, parse: Callable[..., Any]) -> Any:
    """What stands for one of the library's, or else None."""

    def parse_sequence(
        serialized: Any, context_features: Any = None, sequence_features: Any = None
    ) -> Any:
        return parse(sequence_parser_for(context_features, sequence_features), serialized)

    if function in (examples.parse_example, examples.parse_single_example):
        return lambda serialized, features: parse(parser_for(features), serialized)
    if function is examples.parse_sequence_example:
        return parse_sequence
    if function is examples.parse_single_sequence_example:
        return lambda *arguments, **named: parse_sequence(*arguments, **named)[:2]
    csv = sys.modules.get(_CSV_MODULE)  # Programs that parse no CSV do not import it.
    if csv and function is getattr(csv, "decode_csv", None):
        return lambda records, *more, **named: [*parse(csv.parser_of(*more, **named), records)]
    return None


def _copy_of(function: types.FunctionType, parse: Callable[..., Any], *bound: Any) -> Any:
    code = function.__code__
    own = code.co_varnames[0] if bound and code.co_argcount else None
    if (chains := _loaded_names(code, own)) is None or function.__kwdefaults__:
        raise TypeError
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    scope: Any = ChainMap(function.__globals__, cast(Any, function).__builtins__)
    scope = scope.new_child({own: bound[0]}) if bound else scope
    names: dict[Any, Any] = {}
    for name in {chain[0] for chain in chains}:
        value = cells[name].cell_contents if name in cells else scope[name]
        names[name] = _stand_in(value, parse, [chain[1:] for chain in chains if chain[0] == name])
    closure = tuple(types.CellType(names.get(name)) for name in cells)
    copy = types.FunctionType(code, names, None, _frozen(function.__defaults__), closure)
    return partial(copy, names.get(own)) if bound else copy


@lru_cache(64)
def _markers(parser: Parser) -> Nest:
    numbers = itertools.count()
    with parsers_in_use():  # Whoever else is watching must not take this for a use.
        return nest.map_structure(lambda _: _Marker(next(numbers)), parser.output_spec())


def _trace(function: Function) -> tuple[Parser, Nest] | None:
    """The parser that the function calls, and its result with a leaf's number for each value.

    That is None if the function returns an Example's parse as it is.
    """
    parsers: list[Parser] = []

    def parse(parser: Parser, record: Any) -> Nest:
        parsers.extend([parser] * (1 if record is _RECORD else 2))
        markers = _markers(parser)  # `fresh` would look at each of hundreds of features.
        return markers.copy() if type(markers) is dict else fresh(markers)

    try:
        result = _stand_in(function, parse)(_RECORD)
        (parser,) = parsers
        is_dict = type(result) is dict and type(parser) is ExampleParser
        if is_dict and list(result.items()) == list(_markers(parser).items()):
            return parser, None
        picks = nest.map_structure(lambda leaf: leaf.number, result)
    except Exception:  # Called on each record, it will give its result or its error.
        return None
    numbers = nest.flatten(picks)
    return (parser, picks) if len(numbers) == len({*numbers} - {None}) > 0 else None


def only_parses(function: Function) -> bool:
    return _trace(function) is not None


def parse_at_once(function: Function, records: Column, as_objects: bool) -> Column | None:
    """Traced anew for each block, since a global may change. None if it must be called."""
    if (traced := _trace(function)) is None:
        return None
    parser, picks = traced
    parse = parser.parse_each if as_objects and picks is None else parser._parse_columns
    try:
        parsed = parse(records)
    except (ParseError, TypeError):
        return None
    if picks is None or parsed is None:
        return parsed
    if type(parser) is ExampleParser:
        is_by_row = type(parsed) is list
        parsed = (
            [[row[n] for row in parsed] for n in parser.features] if is_by_row else parsed.parts
        )
    return columns.arranged(picks, parsed, len(records))
