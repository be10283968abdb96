"""Lets the driver assemble Inductor's GPU kernels in parallel.

Inductor compiles in worker processes, which have no GPU context and so stop at PTX. Its main process then loads
the kernels one at a time. Here each starts to load, on a thread, as soon as it arrives from its worker.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor


@cache
def _threads() -> ThreadPoolExecutor:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(thread_name_prefix="tilec")


class EarlyCall:
    """A call that needs the GPU. It starts when it is made or unpickled, if that process already uses one.
    Among several GPUs only the thread that asks for the result knows the right one, so then it waits for that."""

    def __init__(self, call: Callable[[], Any]) -> None:
        cuda = sys.modules.get("torch.cuda")
        may_start = cuda and cuda.is_initialized() and cuda.device_count() == 1
        self.call, self.future = call, _threads().submit(call) if may_start else None

    def __call__(self) -> Any:
        return self.future.result() if self.future else self.call()

    def __reduce__(self) -> tuple[object, ...]:
        return EarlyCall, (self.call,)
