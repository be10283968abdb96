"""Triton's interpreter has a class of kernel to itself. In tilec it is a back end: TRITON_INTERPRET=1 picks it."""

from typing import Any

from .jit import JITFunction


class InterpretedFunction(JITFunction[Any]):
    """A kernel that always runs in the interpreter."""

    def run(self, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        return super().run(*args, grid=grid, warmup=warmup, _target="interp", **kwargs)
