"""JSON to and from the types that handlers are annotated with."""

import dataclasses
import functools
import json
import typing
from collections import abc
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union
from uuid import UUID

from ._errors import CallError

T = TypeVar("T")
Reader = Callable[[Any], Any]


class Mismatch(ValueError):
    """A value that does not fit its type. It reads as the rest of a sentence about that value."""

    def __init__(self, fault: str) -> None:
        super().__init__(fault)
        self.fault = fault
        self.path = ""

    def __str__(self) -> str:
        return f"at `{self.path.removeprefix('.')}` {self.fault}" if self.path else self.fault


def _plain(value: object) -> object:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal | UUID):
        return str(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, abc.Set):
        return list(value)
    if isinstance(value, abc.Mapping):
        return dict(value)
    raise TypeError(f"it holds a `{type(value).__name__}`; convert that to a dict, a list, text or a number")


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain).encode


def dump(value: object, subject: str = "the value") -> bytes:
    try:
        # A lone surrogate's backslash form is also its JSON escape.
        return _encode(value).encode(errors="backslashreplace")
    except (TypeError, ValueError) as error:
        raise CallError(f"{subject} cannot be written as JSON: {error}", "invalid") from None


def parse(text: bytes | str, into: object = Any) -> Any:
    """Raises `Mismatch`."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Mismatch(f"is not JSON: {error}") from None
    return reader(into)(value)


def load(text: bytes | str, into: object, subject: str) -> Any:
    """Like `parse`, for what a call gave back."""
    try:
        return parse(text, into)
    except Mismatch as mismatch:
        raise CallError(f"{subject} {mismatch}", "invalid") from None


def convert(value: object, into: type[T]) -> T:
    """Like `parse`, for JSON that is parsed already."""
    converted: T = reader(typing.cast(Any, into))(value)
    return converted


def reader(hint: Any) -> Reader:
    """Makes the function that checks parsed JSON against `hint` and builds a value of it."""
    # Unions are equal in any order, but the first member that fits wins. Their spelling tells them apart.
    return _reader(hint, "" if type(hint) is type else repr(hint))


@functools.cache
def _reader(hint: Any, _spelling: str) -> Reader:
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint in (Any, object):
        return lambda value: value
    if hasattr(hint, "__supertype__"):
        return reader(hint.__supertype__)
    if type(hint).__name__ == "TypeAliasType":
        return lambda value: reader(hint.__value__)(value)
    if origin is typing.Annotated:
        return reader(arguments[0])
    if origin in (Union, UnionType):
        return _union(arguments)
    if origin is Literal:
        return _choice({option: option for option in arguments})
    if origin is tuple and arguments and arguments[-1] is not ...:
        return _tuple([reader(argument) for argument in arguments])
    if origin in _COLLECTIONS:
        return _collection(_COLLECTIONS[origin], reader(arguments[0] if arguments else Any))
    if origin in (dict, abc.Mapping):
        return _mapping(*(arguments or (str, Any)))
    if isinstance(hint, type) and issubclass(hint, Enum):
        return _choice({member.value: member for member in hint})
    if dataclasses.is_dataclass(hint) or typing.is_typeddict(hint):
        return _record(hint)
    if hint in _SCALARS:
        return _scalar(*_SCALARS[hint])
    raise TypeError(f"JSON cannot be read as {hint!r}; use a dataclass, a TypedDict or plain types")


_COLLECTIONS: dict[object, Reader] = {list: list, abc.Sequence: list, tuple: tuple, set: set, frozenset: frozenset}

_SCALARS: dict[object, tuple[str, tuple[type, ...], Reader]] = {
    None: ("null", (NoneType,), lambda _: None),
    NoneType: ("null", (NoneType,), lambda _: None),
    bool: ("true or false", (bool,), bool),
    int: ("a whole number", (int,), int),
    float: ("a number", (int, float, Decimal), float),
    str: ("text", (str,), str),
    # A row of SQL may hold bytes and decimals, though JSON cannot.
    bytes: ("bytes", (bytes,), bytes),
    Decimal: ("a number", (str, int, float, Decimal), lambda value: Decimal(str(value))),
    UUID: ("a UUID", (str,), UUID),
    datetime: ("a time such as 2030-01-31T12:00:00Z", (str,), datetime.fromisoformat),
    date: ("a date such as 2030-01-31", (str,), date.fromisoformat),
    time: ("a time of day such as 12:00", (str,), time.fromisoformat),
}


def _at(place: str | int, read: Reader, value: object) -> Any:
    try:
        return read(value)
    except Mismatch as mismatch:
        mismatch.path = (f"[{place}]" if isinstance(place, int) else f".{place}") + mismatch.path
        raise


def _scalar(expected: str, kinds: tuple[type, ...], convert: Reader) -> Reader:
    def read(value: object) -> Any:
        try:
            if type(value) in kinds:
                return convert(value)
        except (ValueError, ArithmeticError):
            pass
        raise Mismatch(f"is not {expected}")

    return read


_list = _scalar("a list", (list,), lambda value: value)
_object = _scalar("an object", (dict,), lambda value: value)


def _union(hints: tuple[object, ...]) -> Reader:
    readers, is_optional = [reader(hint) for hint in hints if hint is not NoneType], NoneType in hints

    def read(value: object) -> Any:
        if value is None and is_optional:
            return None
        mismatches = []
        for each in readers:
            try:
                return each(value)
            except Mismatch as mismatch:
                mismatches.append(mismatch)
        raise mismatches[0] if len(mismatches) == 1 else Mismatch(", and ".join(map(str, mismatches)))

    return read


def _choice(options: dict[Any, object]) -> Reader:
    def read(value: object) -> Any:
        if isinstance(value, list | dict) or value not in options:
            raise Mismatch(f"is not one of {_encode(list(options))}")
        return options[value]

    return read


def _tuple(readers: list[Reader]) -> Reader:
    def read(value: Any) -> Any:
        if len(_list(value)) != len(readers):
            raise Mismatch(f"is not a list of {len(readers)}")
        return tuple(_at(index, each, value[index]) for index, each in enumerate(readers))

    return read


def _collection(build: Reader, item: Reader) -> Reader:
    return lambda value: build([_at(index, item, each) for index, each in enumerate(_list(value))])


def _mapping(key_hint: object, item_hint: object) -> Reader:
    # JSON has only text for keys, so numbers were written as that.
    key = _scalar("a whole number", (str,), int) if key_hint is int else reader(key_hint)
    item = reader(item_hint)
    return lambda value: {_at(name, key, name): _at(name, item, each) for name, each in _object(value).items()}


def _is_optional(hint: object) -> bool:
    return typing.get_origin(hint) in (Union, UnionType) and NoneType in typing.get_args(hint)


_NOT_REQUIRED: object = typing.NotRequired
_under_way: set[object] = set()


def _record(record: Any) -> Reader:
    if record in _under_way:  # It holds itself.
        return lambda value: reader(record)(value)
    hints = typing.get_type_hints(record)
    if typing.is_typeddict(record):
        # `__required_keys__` cannot see through postponed annotations.
        marked = typing.get_type_hints(record, include_extras=True)
        required = {name for name in record.__required_keys__ if typing.get_origin(marked[name]) is not _NOT_REQUIRED}
    else:
        fields = [field for field in dataclasses.fields(record) if field.init]
        hints = {field.name: hints[field.name] for field in fields}
        required = {field.name for field in fields if field.default is field.default_factory is dataclasses.MISSING}

    _under_way.add(record)
    try:
        readers = {name: reader(hint) for name, hint in hints.items()}
    finally:
        _under_way.remove(record)
    nullable = {name for name, hint in hints.items() if _is_optional(hint)}

    def read(value: Any) -> Any:
        _object(value)
        values = {}
        for name, each in readers.items():
            if name in value:
                values[name] = _at(name, each, value[name])
            elif name in required:
                if name not in nullable:
                    raise Mismatch(f"has no field `{name}`")
                values[name] = None
        return record(**values)

    return read
