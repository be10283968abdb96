"""Python's values as TVMScript, which is the form in which the library takes them."""

from __future__ import annotations

import builtins
import inspect
import json
import math
import numbers
from collections import ChainMap
from collections.abc import Callable, Mapping
from types import FrameType, ModuleType
from typing import Any

_FOUND, _ABSENT, _FAILED = range(3)  # tilec_host_answer
_LIBRARY_BUILTINS = {"range", "len", "int", "float", "min", "max", "abs"}


class Expr:
    """A piece of TVMScript met outside a function, as in `n = T.int64(8)`. It only gathers its own text."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text

    def __getattr__(self, name: str) -> Expr:
        if name.startswith("_"):
            raise AttributeError(name)
        return Expr(f"{self}.{name}")

    def __call__(self, *args: object, **kwargs: object) -> Any:
        if self._text == "T.bool" and len(args) == 1 and isinstance(args[0], bool):
            return args[0]  # TVMScript has no other truth values than Python's
        return Expr(f"{self}({spell_arguments(args, kwargs)})")

    def __getitem__(self, index: object) -> Expr:
        parts = index if isinstance(index, tuple) else (index,)
        return Expr(f"{self}[{spell_arguments(parts, {}) or '()'}]")

    def __iter__(self) -> Any:
        raise TypeError(f"{self} has no length outside a function")

    def __bool__(self) -> bool:
        raise TypeError(f"{self} has no truth value outside a function")

    def __neg__(self) -> Expr:
        return Expr(f"(-{self})")

    def __hash__(self) -> int:
        return hash(self._text)


def _operator(symbol: str, is_reflected: bool) -> Callable[[Expr, object], Expr]:
    def apply(expr: Expr, other: object) -> Expr:
        left, right = (spell(other), expr) if is_reflected else (expr, spell(other))
        return Expr(f"({left} {symbol} {right})")

    return apply


_ARITHMETIC = "add + sub - mul * truediv / floordiv // mod % lshift << rshift >> and & or | xor ^".split()
_COMPARISONS = "lt < le <= gt > ge >= eq == ne !=".split()
for _words, _prefixes in ((_ARITHMETIC, ("", "r")), (_COMPARISONS, ("",))):
    for _stem, _symbol in zip(_words[::2], _words[1::2]):
        for _prefix in _prefixes:
            setattr(Expr, f"__{_prefix}{_stem}__", _operator(_symbol, bool(_prefix)))


class Argument(Expr):
    """A value of the function being read, as a Python helper that the function calls receives it."""

    dtype = property(lambda self: self._text.split("_", 4)[4])
    ty = property(lambda self: self)


class Macro:
    """A function under `@T.inline`, whose statements take the place of each call."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.source, self.scope = inspect.getsource(function), scope_of(function)


def spell(value: object) -> str:
    """Raises TypeError for a value that TVMScript has no spelling for."""
    if value is None or isinstance(value, (bool, Expr)):
        return repr(value)
    if isinstance(value, str) or type(value).__name__.endswith("DType"):
        return json.dumps(str(value), ensure_ascii=False)
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, numbers.Real):
        return repr(float(value)) if math.isfinite(value) else f'float("{value}")'
    if isinstance(value, (list, tuple, range)) and not hasattr(value, "_fields"):
        return f"[{spell_arguments(tuple(value), {})}]"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{spell(key)}: {spell(item)}" for key, item in value.items()) + "}"
    if isinstance(value, slice):
        return ":".join("" if end is None else spell(end) for end in (value.start, value.stop))
    if isinstance(value, ModuleType) and value.__name__ == "tilec.tensorir.script":
        return "T"
    raise TypeError(f"TVMScript has no spelling for {value!r}")


def spell_arguments(args: tuple[object, ...], kwargs: Mapping[str, object]) -> str:
    return ", ".join([*map(spell, args), *(f"{name}={spell(value)}" for name, value in kwargs.items())])


def scope_of(function: Callable[..., object]) -> ChainMap[str, Any]:
    """The names that a function being decorated can see. Those that only its annotations use are in no
    closure, so the frames that are running its file are searched too."""
    code = function.__code__
    scopes: list[dict[str, Any]] = [{}]
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        if "empty" not in repr(cell):
            scopes[0][name] = cell.cell_contents
    owners = function.__qualname__.split(".")
    frame: FrameType | None = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_filename == code.co_filename and frame.f_code.co_name in owners:
            scopes.append(dict(frame.f_locals))
        frame = frame.f_back
    return ChainMap(*scopes, function.__globals__)


class Host:
    """Answers the library's questions about a function's outside names."""

    def __init__(self, scope: Mapping[str, Any]) -> None:
        self.scope = ChainMap(dict(scope))

    def __getitem__(self, name: str) -> Any:
        return Argument(name) if name.startswith("__tilec_") else self.scope[name]

    def __call__(self, expression: str) -> tuple[int, str | None]:
        if expression.isidentifier() and expression not in self.scope:
            if expression in _LIBRARY_BUILTINS or not hasattr(builtins, expression):
                return _ABSENT, None
        try:
            value = eval(expression, {}, self)  # type: ignore[arg-type]
        except Exception as error:  # noqa: BLE001
            return _FAILED, f"{type(error).__name__}: {error}"
        if isinstance(value, Macro):
            self.scope.maps.append(dict(value.scope))
            return _FOUND, value.source
        try:
            return _FOUND, spell(value)
        except TypeError:
            return _FOUND, None
