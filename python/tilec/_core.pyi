"""The C extension, built from python/extension."""

from collections.abc import Callable, Sequence
from typing import Any, final

VERSION: str
DTYPE_NAMES: tuple[str, ...]  # by tilec_dtype

class Launchable:
    """A base of `JITFunction`. It reads that class's hooks, `run`, `_own_run`, `_through_run` and `_kernel`."""

    def _is_plain(self) -> bool:
        """Whether a launch may skip `run`, because nothing has been added to it."""
    def __getitem__(self, grid: Any) -> Callable[..., Any]: ...

@final
class Kernel:
    """A tilec_kernel. Launching or compiling gives the `CompiledKernel` of the variant that the call needs."""

    function: Any
    names: tuple[str, ...]
    watched: list[tuple[dict[str, Any], str, object]]
    compiled: dict[int, Any]
    def __new__(
        cls,
        function: object,
        name: str,
        parameters: tuple[tuple[str, int, int], ...],  # name, flags, tilec_dtype
        defaults: dict[str, object],
        takes_keywords: bool,
        is_gluon: bool,
    ) -> Kernel: ...
    def bind(self, grid: object) -> Callable[..., Any]:
        """A function that launches on `grid`."""
    def bind_tuned(self, tuner: object, grid: object) -> Callable[..., Any]:
        """The same with the tuner's choice added. A call that it has no choice for goes to `tuner.run`."""
    def compile(self, *args: object, **kwargs: object) -> Any: ...
    def emit(self, format: int, args: tuple[object, ...], kwargs: dict[str, object]) -> str:
        """A stage of a call's compilation, by its tilec_format."""
    def emit_variant(self, format: int, address: int) -> str: ...
    def tuning_key(
        self, names: Sequence[str], args: tuple[object, ...], kwargs: dict[str, object]
    ) -> tuple[object, ...]: ...
    def tune(
        self,
        contest: object,
        count: int,
        flags: dict[str, int],
        has_hooks: bool,
        identity: str | None,
        key: str,
    ) -> tuple[int, tuple[float, ...]]:
        """The best of the contest's candidates, and each one's seconds."""

def evaluate(expression: str) -> str: ...
def language_names() -> list[str]: ...
def query_device(gpu: int | None) -> tuple[str, str, str, int, int, int, int, int, int, int, int]: ...
def wait_for_stream(gpu: int | None, stream: int) -> None: ...

# A TensorIR function is a capsule.
def tensorir_read(
    path: str, text: str | None, name: str | None, evaluate: Callable[[str], tuple[int, str | None]] | None
) -> object: ...
def tensorir_schedule(function: object, steps: str) -> tuple[object, str]:
    """The function after the steps, and the value of the last one."""

def tensorir_describe(function: object, other: object = ...) -> Any:
    """The function's script, or what differs between two, if anything."""

def tensorir_kernel(function: object) -> Kernel: ...
def tensorir_launch(kernel: Kernel, is_for_gpu: bool | None, arguments: tuple[object, ...]) -> None: ...
def tensorir_emit(kernel: Kernel, format: int, target: str | None) -> str: ...
def gpu_allocate(gpu: int, size: int) -> int: ...
def gpu_free(gpu: int, address: int) -> None: ...
def gpu_copy(gpu: int, stream: int, to: int, source: int, size: int) -> None: ...
