"""The decorator of Gluon kernels."""

from __future__ import annotations

from functools import partial
from typing import Any

from ...runtime.jit import JITFunction


class GluonJITFunction(JITFunction[Any]):
    def is_gluon(self) -> bool:
        return True


def jit(fn: Any = None, **options: Any) -> Any:
    """Marks a function as written in Gluon. The options are those of `triton.jit`."""
    return partial(GluonJITFunction, **options) if fn is None else GluonJITFunction(fn, **options)
