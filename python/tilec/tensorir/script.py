"""`T`. A function's body is read from its source and never run, so apart from the decorators these names only
have to survive being mentioned, as annotations do."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from .._core import tensorir_read
from . import _function, _spelling


def prim_func(func: Callable[..., object] | None = None, **_options: object) -> Any:
    """Reads a function of any of the three dialects. `s_tir`, `private` and `check_well_formed` change nothing."""
    if func is None:
        return prim_func
    lines, first_line = inspect.getsourcelines(func)
    text = "\n" * (first_line - 1) + "".join(lines)
    host = _spelling.Host(_spelling.scope_of(func))
    return _function.PrimFunc(tensorir_read(func.__code__.co_filename, text, func.__code__.co_name, host))


def inline(func: Callable[..., object] | None = None, **_options: object) -> Any:
    return inline if func is None else _spelling.Macro(func)


macro = inline


def __getattr__(name: str) -> _spelling.Expr:
    if name.startswith("_"):
        raise AttributeError(name)
    return _spelling.Expr(f"T.{name}")
