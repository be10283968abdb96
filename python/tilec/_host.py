"""Answers the compiler's questions about the Python objects that a kernel names: see tilec_host.h."""

from __future__ import annotations

import dataclasses
import enum
import importlib
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, NamedTuple

from ._arguments import plain_reader
from .language._names import Builtin
from .language._types import block_type, constexpr, dtype, parse_type, tensor
from .runtime._source import SourceFunction
from .runtime.jit import ConstexprFunction, JITFunction

# tilec_object_kind
Kind = enum.IntEnum(
    "Kind",
    "NONE BOOL INT UNSIGNED FLOAT STRING TUPLE DTYPE NAME INSTANCE FUNCTION CLASS OPAQUE TOKEN",
    start=0,
)
_ABSENT = object()


class Description(NamedTuple):
    """A tilec_object. The compiler's own come as plain tuples in this order."""

    kind: int
    is_constexpr: bool = False
    handle: Any = None
    number: Any = 0
    text: Any = None
    items: tuple[Any, ...] = ()
    names: tuple[str | None, ...] = ()
    path: str | None = None
    line: int = 0


class Token(tensor):
    """A run-time value, which Python code can only hand back."""

    def __init__(self, address: int, text: str) -> None:
        self.address, self.text = address, text

    def __repr__(self) -> str:
        return self.text

    def __bool__(self) -> bool:
        raise TypeError(f"Python cannot test {self.text}, which is only known when the kernel runs")


def language_name(value: Any) -> str | None:
    """The dotted name under which the compiler knows a module, function or class, if it is the language's."""
    if isinstance(value, ModuleType):
        name = value.__name__
    elif isinstance(value, (type, FunctionType, BuiltinFunctionType, Builtin)):
        name = f"{value.__module__}.{value.__qualname__}"
        if value.__module__ == "builtins":
            return name
    else:
        return None
    package, *modules = name.split(".")
    if package not in ("tilec", "triton") or "<locals>" in modules:
        return None
    return ".".join(["triton", *(part for part in modules[:-1] if not part.startswith("_")), *modules[-1:]])


def find_by_name(dotted_name: str) -> Any:
    package, *parts = dotted_name.split(".")
    found = importlib.import_module("tilec" if package == "triton" else package)
    for part in parts:
        is_submodule = not hasattr(found, part) and hasattr(found, "__path__")
        found = importlib.import_module(f"{found.__name__}.{part}") if is_submodule else getattr(found, part)
    return found


def field_names(kind: type) -> tuple[str, ...] | None:
    """The fields of a class whose instances may hold run-time values: a named tuple or an aggregate."""
    is_structured = issubclass(kind, tuple) or hasattr(kind, "__triton_aggregate__")
    return getattr(kind, "_fields", None) if is_structured else None


class Host:
    """Lives for one compilation. `watched` gains the globals that it reads, so that a change is noticed."""

    def __init__(self, watched: list[tuple[dict[str, Any], str, object]]) -> None:
        self.watched = watched

    def look_up(self, function: SourceFunction, name: str) -> Description | None:
        scope = function._scope_of(name)
        if name not in scope:
            return None
        return self._read_global(scope, name) if scope is function._globals else self.describe(scope[name])

    def get_attribute(self, description: tuple[Any, ...], name: str) -> Description | None:
        try:
            owner = self._rebuild(description)
        except (AttributeError, ImportError):
            return None
        if name == "__kernel_source__":
            source = owner if isinstance(owner, ConstexprFunction) else None
            return self._describe_function(source) if source else None
        value = getattr(owner, name, _ABSENT)
        if value is _ABSENT:
            return None
        if isinstance(owner, ModuleType) and name in vars(owner):
            return self._read_global(vars(owner), name)
        if isinstance(owner, type) and field_names(owner) is not None:
            return self._describe_member(value)
        return self.describe(value)

    def call(self, callee: tuple[Any, ...], call: tuple[Any, ...]) -> Description:
        function = self._rebuild(callee)
        args, kwargs = self._rebuild_arguments(Description(*call))
        if isinstance(function, ConstexprFunction):
            return self.describe(constexpr(function(*args, **kwargs)))
        return self.describe(function(*args, **kwargs))

    def _read_global(self, scope: dict[str, Any], name: str) -> Description:
        value = scope[name]
        is_fixed = isinstance(value, (ModuleType, Builtin))
        if not is_fixed and not any(entry[0] is scope and entry[1] == name for entry in self.watched):
            self.watched.append((scope, name, value))
        return self.describe(value)

    # ---- From Python's objects ----

    def describe(self, value: Any) -> Description:
        if value is None:
            return Description(Kind.NONE)
        if isinstance(value, constexpr):
            inner = self.describe(value.value)  # of a FUNCTION, the flag would mean a constexpr_function
            return inner if inner.kind == Kind.FUNCTION else inner._replace(is_constexpr=True)
        if isinstance(value, Token):
            return Description(Kind.TOKEN, number=value.address, text=value.text)
        if plain := plain_reader(value):
            return self._describe_plain(value, plain(value))
        if isinstance(value, tuple):
            fields = field_names(type(value)) or ()
            return self._with_items(Kind.TUPLE, value, type(value).__name__, value, fields)
        if isinstance(value, JITFunction):
            return self._describe_function(value)
        if isinstance(value, FunctionType) and getattr(value, "__triton_builtin__", False):
            return self._describe_member(value)
        if isinstance(value, type) and (names := field_names(value)) is not None:
            return Description(Kind.CLASS, handle=value, text=value.__name__, names=names)
        if name := language_name(value):
            return Description(Kind.NAME, handle=value, text=name)
        if class_name := language_name(type(value)):
            return self._describe_instance(value, class_name)
        return _opaque(value)

    def _describe_plain(self, value: object, plain: object) -> Description:
        if isinstance(plain, tuple):
            return self._with_items(Kind.TUPLE, value, None, plain, ())
        if isinstance(plain, str):
            return Description(Kind.STRING, handle=value, text=plain)
        if isinstance(plain, bool):
            return Description(Kind.BOOL, handle=value, number=plain)
        if isinstance(plain, int):
            kind = Kind.INT if plain < 2**63 else Kind.UNSIGNED
            return (
                Description(kind, handle=value, number=plain) if -(2**63) <= plain < 2**64 else _opaque(value)
            )
        return Description(Kind.FLOAT, handle=value, number=plain)

    def _describe_instance(self, value: Any, class_name: str) -> Description:
        """An object of one of the language's own classes. A dataclass goes as the call that would make it."""
        if isinstance(value, block_type):
            return self._with_items(Kind.INSTANCE, value, class_name, value._arguments(), ())
        if isinstance(value, dtype):
            return Description(Kind.DTYPE, handle=value, text=value.name)
        if isinstance(value, enum.Enum):
            return Description(Kind.NAME, handle=value, text=f"{class_name}.{value.name}")
        if dataclasses.is_dataclass(value) and ".language." in class_name:
            names = tuple(field.name for field in dataclasses.fields(value) if field.init)
            items = [getattr(value, name) for name in names]
            return self._with_items(Kind.INSTANCE, value, class_name, items, names)
        return _opaque(value)

    def _describe_function(self, function: SourceFunction) -> Description:
        defaults = function._defaults()
        text, path, line = function._located_source()
        description = self._with_items(Kind.FUNCTION, function, text, defaults.values(), tuple(defaults))
        return description._replace(path=path, line=line, is_constexpr=not isinstance(function, JITFunction))

    def _describe_member(self, value: object) -> Description:
        """The compiler evaluates every method of an aggregate, because its fields hold run-time values."""
        if isinstance(value, FunctionType):
            value = ConstexprFunction(value)
        return self._describe_function(value) if isinstance(value, SourceFunction) else self.describe(value)

    def _with_items(
        self, kind: int, handle: object, text: str | None, items: Any, names: tuple[str, ...]
    ) -> Description:
        return Description(
            kind, handle=handle, text=text, items=tuple(map(self.describe, items)), names=names
        )

    # ---- Back to Python's objects ----

    def _rebuild(self, fields: tuple[Any, ...]) -> Any:
        described = Description(*fields)
        if described.handle is not None:
            return described.handle
        match described.kind:
            case Kind.NONE:
                return None
            case Kind.BOOL:
                return bool(described.number)
            case Kind.INT | Kind.UNSIGNED | Kind.FLOAT:
                return described.number
            case Kind.STRING:
                return described.text
            case Kind.TUPLE if described.names:
                from collections import namedtuple

                make: Any = namedtuple
                return make(described.text or "Fields", described.names)(*map(self._rebuild, described.items))
            case Kind.TUPLE:
                return tuple(map(self._rebuild, described.items))
            case Kind.DTYPE:
                return parse_type(described.text)
            case Kind.NAME:
                return find_by_name(described.text)
            case Kind.INSTANCE:
                args, kwargs = self._rebuild_arguments(described)
                return find_by_name(described.text)(*args, **kwargs)
            case Kind.TOKEN:
                return Token(described.number, described.text)
        raise TypeError(f"{described.text} cannot be passed to Python")

    def _rebuild_arguments(self, call: Description) -> tuple[list[Any], dict[str, Any]]:
        named = list(zip(call.names or [None] * len(call.items), map(self._rebuild, call.items)))
        return [value for name, value in named if not name], {name: value for name, value in named if name}


def _opaque(value: object) -> Description:
    return Description(Kind.OPAQUE, handle=value, text=type(value).__name__)
