"""What libraries ask a Triton driver about the machine."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from .. import _core
from .compiler import GPUTarget


class DeviceInfo(NamedTuple):
    """A tilec_device_info."""

    name: str
    target: str
    toolchain: str
    number: int
    processors: int
    capability: int
    shared_bytes: int
    registers: int
    clock_khz: int
    memory_clock_khz: int
    memory_bus_bits: int


@functools.cache
def gpu_info(index: int) -> DeviceInfo:
    return DeviceInfo(*_core.query_device(index))


def _torch_cuda() -> Any:
    """PyTorch's CUDA module, if the program uses it."""
    cuda = sys.modules.get("torch.cuda")
    return cuda if cuda and cuda.is_initialized() else None


def current_stream(gpu: int) -> int:
    """The stream that PyTorch or CuPy has made current on a GPU, or the default stream."""
    if cuda := _torch_cuda():
        return int(cuda.current_stream(gpu).cuda_stream)
    if cupy := sys.modules.get("cupy"):
        return int(cupy.cuda.get_current_stream(gpu).ptr)
    return 0


class DriverBase:
    torch_device_type: str

    @classmethod
    def is_active(cls) -> bool:
        raise NotImplementedError

    def get_current_target(self) -> GPUTarget:
        raise NotImplementedError

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int | None = None) -> int:
        return 0

    def _info(self, device: int) -> DeviceInfo:
        raise NotImplementedError

    @property
    def utils(self) -> DriverBase:
        return self

    def get_device_properties(self, device: int = 0) -> dict[str, int]:
        """The CPU has no shared memory or register file to run out of, so it reports an H100's."""
        info = self._info(device)
        return {
            "max_shared_mem": info.shared_bytes or 232448,
            "max_num_regs": info.registers or 65536,
            "multiprocessor_count": info.processors,
            "warpSize": 32,
            "sm_clock_rate": info.clock_khz,
            "mem_clock_rate": info.memory_clock_khz,
            "mem_bus_width": info.memory_bus_bits,
        }

    def get_device_interface(self) -> Any:
        import torch

        return getattr(torch, self.torch_device_type)

    def get_active_torch_device(self) -> Any:
        import torch

        return (
            torch.device("cpu")
            if self.torch_device_type == "cpu"
            else torch.device("cuda", self.get_current_device())
        )

    def get_benchmarker(self) -> Callable[..., Any]:
        from ..testing import do_bench

        return do_bench

    def get_empty_cache_for_benchmark(self) -> Any:
        """A tensor larger than any cache, for `clear_cache`."""
        import torch

        return torch.empty(256 << 20, dtype=torch.int8, device=self.get_active_torch_device())

    def clear_cache(self, cache: Any) -> None:
        cache.zero_()


class CpuDriver(DriverBase):
    torch_device_type = "cpu"

    @classmethod
    def is_active(cls) -> bool:
        return True

    def _info(self, device: int) -> DeviceInfo:
        return DeviceInfo(*_core.query_device(None))

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("cpu", self._info(0).target, 0)


class CudaDriver(DriverBase):
    torch_device_type = "cuda"

    @classmethod
    @functools.cache
    def is_active(cls) -> bool:
        # A forked process, such as Inductor's workers, cannot start the driver, but PyTorch remembers.
        torch = sys.modules.get("torch")
        if torch and hasattr(torch, "cuda") and torch.cuda.is_available():
            return torch.version.hip is None
        try:
            return gpu_info(0).target.startswith("sm_")
        except RuntimeError:
            return False

    def _info(self, device: int) -> DeviceInfo:
        return gpu_info(self.get_current_device() if device is None else device)

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("cuda", gpu_info(self.get_current_device()).capability, 32)

    def get_current_device(self) -> int:
        cuda = _torch_cuda()
        return int(cuda.current_device()) if cuda else DeviceInfo(*_core.query_device(-1)).number

    def get_current_stream(self, device: int | None = None) -> int:
        return current_stream(self.get_current_device() if device is None else device)

    def get_device_capability(self, device: int | None = None) -> tuple[int, int]:
        return divmod(gpu_info(self.get_current_device() if device is None else device).capability, 10)
