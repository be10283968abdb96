"""tilec: a compiler for tile kernels, with Triton's API.

Each public module has the name and the contents of Triton's, so `import tilec as triton` works, and so does
`import triton` after `install()`. Modules whose names start with an underscore are private.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from . import language, runtime
from ._core import VERSION as __version__
from ._install import install
from ._lazy import lazy_submodules
from .compiler import CompilationError, compile
from .errors import ArgumentError, KernelError, TritonError
from .language.core import must_use_result
from .runtime import (
    Config,
    InterpreterError,
    JITFunction,
    KernelInterface,
    MockTensor,
    OutOfResources,
    TensorWrapper,
    autotune,
    heuristics,
    reinterpret,
)
from .runtime._allocation import set_allocator
from .runtime.jit import constexpr_function, jit

if TYPE_CHECKING:
    from . import backends, knobs, ops, profiler, testing, tools  # noqa: F401

__all__ = [
    "ArgumentError",
    "CompilationError",
    "Config",
    "InterpreterError",
    "JITFunction",
    "KernelError",
    "KernelInterface",
    "MockTensor",
    "OutOfResources",
    "TensorWrapper",
    "TritonError",
    "__version__",
    "autotune",
    "cdiv",
    "compile",
    "constexpr_function",
    "heuristics",
    "install",
    "jit",
    "language",
    "must_use_result",
    "next_power_of_2",
    "reinterpret",
    "runtime",
    "set_allocator",
]


def cdiv(x: Any, y: Any) -> Any:
    """`x / y`, rounded up."""
    return (x + y - 1) // y


def next_power_of_2(n: Any) -> Any:
    """The least power of two that is at least `n`, or 0 if `n` is not positive."""
    return 1 << (int(n) - 1).bit_length() if n > 0 else 0


__getattr__ = lazy_submodules(__name__, "backends", "knobs", "ops", "profiler", "testing", "tools")
