"""`driver.active`: the GPU's driver if the machine has a GPU, else the CPU's.

It answers a library's questions about the machine. Where a kernel runs is decided by its tensors.
"""

from __future__ import annotations

import sys
from typing import Any

from ..backends.driver import CpuDriver, CudaDriver, DriverBase, current_stream

__all__ = ["active_gpu", "current_stream", "driver", "get_active", "reset_active", "set_active"]

# In Triton `runtime.driver` is both this module and an object in it. Here the module plays both parts.
driver = sys.modules[__name__]
_active: DriverBase | None = None


def get_active() -> DriverBase:
    global _active
    if _active is None:
        _active = _default()
    return _active


def set_active(chosen: DriverBase) -> None:
    global _active
    _active = chosen


def reset_active() -> None:
    set_active(_default())


def active_gpu() -> int | None:
    """The GPU that a launch with no tensors runs on, or None for the CPU."""
    chosen = get_active()
    return chosen.get_current_device() if isinstance(chosen, CudaDriver) else None


def _default() -> DriverBase:
    return CudaDriver() if CudaDriver.is_active() else CpuDriver()


def __getattr__(name: str) -> Any:
    if name in ("active", "default"):
        return get_active() if name == "active" else _default()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
