"""The C extension, built from python/extension."""

from collections.abc import Callable, Sequence
from typing import Any, final

VERSION: str
DTYPE_NAMES: tuple[str, ...]  # by tilec_dtype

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
