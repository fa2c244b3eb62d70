"""Tells one function from another, so that a campaign is resumed only with the rule that it began with."""

import dis
import hashlib
from collections.abc import Iterator, Mapping
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

#: The instructions and the methods by which a function changes a list, a set, a dict or an object.
CHANGING = {"STORE_SUBSCR", "STORE_ATTR", "add", "append", "extend", "insert", "pop", "setdefault", "update"}


def fingerprint(function: object) -> str:
    """A hash of the function's code, and of the numbers, texts, arrays and helper functions that it reads.

    State that the function itself changes, such as a count of its calls, is left out.
    """
    digest = hashlib.sha256()
    for part in parts(function, getattr(function, "__module__", None), set()):
        digest.update(hashlib.sha256(part).digest())
    return digest.hexdigest()[:12]


def parts(value: Any, module: str | None, seen: set[int]) -> Iterator[bytes]:
    """What identifies `value`. Functions from other modules than `module` are known by their names alone."""
    items: Any = ()
    if value is None or isinstance(value, bool | int | float | complex | str | bytes | slice | range | np.generic):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield from [repr((value.shape, value.dtype)).encode(), value.tobytes()]
    elif id(value) not in seen:
        seen = seen | {id(value)}
        if isinstance(value, set | frozenset):
            items = sorted(map(repr, value))
        elif isinstance(value, Mapping | list | tuple):
            items = list(value.items() if isinstance(value, Mapping) else value)
        elif hasattr(value, "tolist") and not isinstance(value, type):
            items = [value.tolist()]
        elif isinstance(value, CodeType):
            items = [value.co_code, value.co_names, value.co_consts]
        elif isinstance(value, partial):
            items, module = [value.func, value.args, value.keywords], getattr(value.func, "__module__", None)
        elif isinstance(value, MethodType):
            items = [value.__func__, unchanged(value.__func__.__code__, getattr(value.__self__, "__dict__", {}))]
        elif isinstance(value, FunctionType) and value.__module__ == module:
            items = [value.__code__, unchanged(value.__code__, surroundings(value))]
        elif isinstance(type(value).__dict__.get("__call__"), FunctionType) and type(value).__module__ == module:
            items = [value.__call__]
        else:
            items = [getattr(value, "__name__", type(value).__name__)]
        yield str(len(items)).encode()
    for item in items:
        yield from parts(item, module, seen)


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """The instructions of `code` and of the functions within it."""
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from instructions(inner)


def surroundings(function: FunctionType) -> dict[str, Any]:
    """The defaults, the globals and the variables of enclosing functions that `function` reads."""
    read = {it.argval for it in instructions(function.__code__) if it.opname == "LOAD_GLOBAL"}
    values = {name: function.__globals__[name] for name in sorted(read) if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        values[name] = cell.cell_contents
    defaults = {str(position): value for position, value in enumerate(function.__defaults__ or ())}
    return values | defaults | (function.__kwdefaults__ or {})


def unchanged(code: CodeType, values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the named `values` that running `code` cannot change."""
    all_of = list(instructions(code))
    assigned = {it.argval for it in all_of if it.opname in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")}
    changes = any(it.opname in CHANGING or (it.opcode in dis.hasname and it.argval in CHANGING) for it in all_of)
    return {
        name: value
        for name, value in values.items()
        if name not in assigned and not (changes and isinstance(value, list | set | dict))
    }
