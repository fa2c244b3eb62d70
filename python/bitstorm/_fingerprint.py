"""Tells one function from another, so that a campaign is resumed only with the rule that it began with."""

import dis
import hashlib
import inspect
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

#: The instructions that assign to the variable or the attribute that they name.
ASSIGNING = {"STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR"}
#: The instructions and the methods that change a list, a set, a dict or an array.
CHANGING = {"STORE_SUBSCR", "STORE_SLICE", "add", "append", "extend", "insert", "pop", "setdefault", "update"}
MISSING = object()


def fingerprint(function: object) -> str:
    """A hash of the function's code, and of the numbers, texts, arrays, attributes and helper functions that it reads.

    State that the function itself changes, such as a count of its calls, is left out.
    """
    # The code decides which attributes count, and an attribute may lead to more code. So walk until none is added.
    known: set[CodeType] = set()
    while True:
        walk, digest = Walk(getattr(getattr(function, "func", function), "__module__", None), known), hashlib.sha256()
        for part in walk.parts(function, frozenset()):
            digest.update(hashlib.sha256(part).digest())
        if walk.found <= known:
            return digest.hexdigest()[:12]
        known |= walk.found


class Walk:
    """One walk over all that a function of `module` reads, as far as the `known` code shows that."""

    def __init__(self, module: str | None, known: set[CodeType]) -> None:
        self.module = module
        self.changed = {name for code in known for name in changed_names(code)}
        used = {it.argval for code in known for it in instructions(code) if it.opcode in dis.hasname}
        self.attributes = sorted((used | {"__call__"}) - self.changed)
        #: The code that this walk has met.
        self.found: set[CodeType] = set()

    def parts(self, value: Any, path: frozenset[int]) -> Iterator[bytes]:
        """The bytes that identify `value`. `path` has the ids of the objects that hold it."""
        if value is None or isinstance(value, bool | int | float | complex | str | bytes | slice | range | np.generic):
            yield repr(value).encode()
        elif isinstance(value, np.ndarray) and value.dtype != object:
            yield from [repr((value.shape, value.dtype)).encode(), value.tobytes()]
        elif id(value) not in path:
            items = list(self.items(value))
            yield str(len(items)).encode()
            for item in items:
                yield from self.parts(item, path | {id(value)})

    def items(self, value: Any) -> Iterable[Any]:
        """The values that make up `value`. An installed library's functions are known by their names alone."""
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        if isinstance(value, Mapping | list | tuple):
            return value.items() if isinstance(value, Mapping) else value
        if hasattr(type(value), "tolist") or hasattr(type(value), "to_numpy"):
            return [value.to_numpy() if hasattr(value, "to_numpy") else value.tolist()]
        if isinstance(value, CodeType):
            return [value.co_code, value.co_names, value.co_consts]
        if isinstance(value, partial):
            return [value.func, value.args, value.keywords]
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, property | staticmethod | classmethod):
            return [value.fget if isinstance(value, property) else value.__func__]
        if isinstance(value, FunctionType) and self.is_users(value.__module__, value.__code__.co_filename):
            self.found.add(value.__code__)
            return [value.__code__, *(entry for entry in surroundings(value).items() if entry[0] not in self.changed)]
        name = getattr(value, "__name__", type(value).__name__)
        is_library = isinstance(value, ModuleType) and not self.is_users(name, getattr(value, "__file__", None))
        if is_library or inspect.isroutine(value):
            return [name]
        return [name, *((it, own) for it in self.attributes if (own := attribute(value, it)) is not MISSING)]

    def is_users(self, module: str, file: str | None) -> bool:
        """Whether the `module` in `file` is the function's own, or any other that is not installed."""
        standard = (sysconfig.get_path("stdlib"), "<frozen")
        return module == self.module or not (file is None or file.startswith(standard) or "-packages" in file)


def attribute(value: Any, name: str) -> Any:
    """The attribute `name` of `value`, which is found without running any of the user's code."""
    found = inspect.getattr_static(value, name, MISSING)
    return getattr(value, name, MISSING) if inspect.ismemberdescriptor(found) else found


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """The instructions of `code` and of the functions within it."""
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from instructions(inner)


def surroundings(function: FunctionType) -> dict[str, Any]:
    """The defaults, the globals and the variables of enclosing functions that `function` reads."""
    code, defaults = function.__code__, function.__defaults__ or ()
    read = {it.argval for it in instructions(code) if it.opname == "LOAD_GLOBAL"}
    values = {name: function.__globals__[name] for name in sorted(read) if name in function.__globals__}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        # A variable that has no value yet is an empty cell.
        with suppress(ValueError):
            values[name] = cell.cell_contents
    values.update(zip(reversed(code.co_varnames[: code.co_argcount]), reversed(defaults), strict=False))
    return values | (function.__kwdefaults__ or {})


def changed_names(code: CodeType) -> Iterator[str]:
    """The variables and attributes that `code` assigns to, or whose contents it changes."""
    # `self.calls.append(1)` and `self.calls[0] = 1` change `calls`: the last name that was read by an expression which
    # starts at the same place in the source.
    last_read: dict[object, str] = {}
    for it in instructions(code):
        start = it.positions and (it.positions.lineno, it.positions.col_offset)
        is_read = it.opname.startswith("LOAD_") and it.opname != "LOAD_CONST" and isinstance(it.argval, str)
        if it.opname in ASSIGNING:
            yield it.argval
        elif (it.argval if is_read else it.opname) in CHANGING and start in last_read:
            yield last_read[start]
        elif is_read:
            last_read[start] = it.argval
