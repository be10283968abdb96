"""Every function that the C extension calls, by name. None of them is on the path of a usual launch."""

from __future__ import annotations

import sys
import threading
import warnings
from types import SimpleNamespace, TracebackType
from typing import Any, NoReturn

from ._arguments import dlpack_capsule, element_code, intern_constant, is_pinned, reader_for, tensor_fields
from ._core import Kernel
from ._host import Host
from .compiler.compiler import CompiledKernel, Variant
from .compiler.errors import CompilationError, CompileTimeAssertionFailure, UnsupportedLanguageConstruct
from .errors import ArgumentError, KernelError, ScheduleError, argument_error
from .runtime.driver import active_gpu, current_stream
from .runtime.errors import OutOfResources

__all__ = [
    "Host",
    "active_gpu",
    "compiled_kernel",
    "current_stream",
    "deliver_report",
    "dlpack_capsule",
    "element_code",
    "intern_constant",
    "is_pinned",
    "keyword_table",
    "reader_for",
    "refuse_argument",
    "remember_failure",
    "renew_kernel",
    "tensor_fields",
]

# In the order of the extension's `Option`.
OPTIONS = (
    "num_warps",
    "num_stages",
    "num_ctas",
    "maxnreg",
    "debug",
    "enable_fp_fusion",
    "reorder_sums",
    "launch_cooperative_grid",
    "launch_pdl",
    "_target",
    "_stream",
)
# Triton's options that steer parts of it that tilec lacks, and cannot change a result.
IGNORED_OPTIONS = (
    "arch",
    "cluster_dims",
    "enable_reflect_ftz",
    "extern_libs",
    "instrumentation_mode",
    "num_threads",
    "ptx_options",
    "ptx_version",
    "sanitize_overflow",
)
_OPTION_CODES = {name: (1 + index) << 16 for index, name in enumerate(OPTIONS)}
_OPTION_CODES |= dict.fromkeys(IGNORED_OPTIONS, (1 + len(OPTIONS)) << 16)

# By tilec_status.
_ERRORS: dict[int, type[Exception]] = {
    1: CompilationError,
    2: CompilationError,
    3: CompileTimeAssertionFailure,
    4: UnsupportedLanguageConstruct,
    5: OutOfResources,
    6: ArgumentError,
    8: KernelError,
    9: CompilationError,
    10: MemoryError,
    12: ScheduleError,
}

_this_thread = threading.local()


def keyword_table(names: tuple[str, ...]) -> dict[str, int]:
    return _OPTION_CODES | {
        name: _OPTION_CODES.get(name, 0) | (1 + index) for index, name in enumerate(names)
    }


def refuse_argument(kernel: str, parameter: str | None, reason: str) -> NoReturn:
    raise argument_error(
        f"argument '{parameter}' of {kernel} {reason}" if parameter else f"{kernel} {reason}"
    )


def remember_failure(error: BaseException, traceback: TracebackType | None) -> str:
    """Keeps an exception that the compiler's question raised, to be the cause of the error that follows."""
    _this_thread.failure = error.with_traceback(traceback)
    return f"{type(error).__name__}: {error}"


def deliver_report(
    status: int, is_output: bool, text: str, cause: str, path: str | None, line: int, column: int
) -> None:
    """Shows a line of `tl.static_print` or a warning, or raises an error."""
    if path is None and not is_output:  # Python says itself that it is an error or a warning
        text = text.removeprefix("error: ").removeprefix("warning: ")
    if status == 0:
        print(text) if is_output else warnings.warn(text, stacklevel=2)
        return
    failure = vars(_this_thread).pop("failure", None)
    if failure is not None and not isinstance(failure, Exception):
        raise failure  # an interrupt is no fault of the kernel
    kind = _ERRORS.get(status, RuntimeError)
    if issubclass(kind, CompilationError):
        # As in Triton, `__cause__` is an exception that says only what is wrong.
        raise kind.at(path, line, column, cause, text) from failure or ValueError(cause)
    raise (argument_error(text) if kind is ArgumentError else kind(text)) from failure


def renew_kernel(kernel: Kernel) -> Kernel:
    """What to launch in place of `kernel`, one of whose globals has been assigned since it was compiled."""
    renewed: Kernel = kernel.function._renew(kernel)
    return renewed


def compiled_kernel(
    kernel: Kernel, address: int, arguments: dict[str, Any], writes: list[str], facts: tuple[Any, ...]
) -> Any:
    made = CompiledKernel.of_variant(Variant(kernel, address, *facts), arguments, writes)
    compiled = kernel.compiled.setdefault(address, made)
    knobs = sys.modules.get("tilec.knobs")
    if knobs and compiled is made:
        for hook in filter(None, (knobs.runtime.jit_cache_hook, knobs.runtime.jit_post_compile_hook)):
            _announce(hook, kernel.function, address, made, arguments)
    return compiled


def _announce(hook: Any, function: Any, key: int, made: CompiledKernel, arguments: dict[str, Any]) -> None:
    from .runtime._preload import describe

    about = SimpleNamespace(module=function.module, name=function.__qualname__, jit_function=function)
    details = {
        "key": key,
        "kernel": made,
        "signature": made.src.signature,
        "constants": made.src.constants,
        "specialization_data": describe(function, arguments, made.options),
        **made.options,
    }
    hook(key=key, repr=made.name, fn=about, compile=details, is_manual_warmup=False, already_compiled=False)
