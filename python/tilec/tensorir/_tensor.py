"""TVM's devices and tensors. A function takes PyTorch tensors and NumPy arrays just as well."""

from __future__ import annotations

import math
import os
import weakref
from dataclasses import dataclass
from typing import Any

from .._core import gpu_allocate, gpu_copy, gpu_free, query_device, wait_for_stream
from ..backends.driver import current_stream


def simulates_gpu() -> bool:
    """Under the simulator a GPU's tensors are in the host's memory."""
    return os.environ.get("TILEC_BACKEND", "").startswith("sim")


@dataclass(frozen=True)
class Device:
    type: str
    index: int = 0

    @property
    def _gpu(self) -> int | None:
        return self.index if self.type == "cuda" and not simulates_gpu() else None

    @property
    def exist(self) -> bool:
        try:
            query_device(self._gpu)
        except RuntimeError:
            return False
        return True

    def sync(self) -> None:
        if self._gpu is not None:
            wait_for_stream(self._gpu, current_stream(self._gpu))

    def __repr__(self) -> str:
        return f"{self.type}:{self.index}"


def cpu(dev_id: int = 0) -> Device:
    return Device("cpu", dev_id)


def cuda(dev_id: int = 0) -> Device:
    return Device("cuda", dev_id)


def target_kind(target: object) -> str:
    """ "cpu" or "cuda", for a target such as "llvm -mcpu=native" or {"kind": "cuda"}."""
    words = str(target["kind"] if isinstance(target, dict) else target).split() or [""]
    if words[0] in ("llvm", "c", "cpu"):
        return "cpu"
    if words[0] in ("cuda", "nvptx") or words[0].startswith("nvidia/"):
        return "cuda"
    raise ValueError(f"tilec has no target '{target}': it has 'llvm' and 'c' for the CPU, and 'cuda'")


def device(device_type: object, index: int = 0) -> Device:
    name, _, number = str(device_type).partition(":")
    return Device(target_kind(name), int(number or index))


class GpuArray:
    """Dense memory on a GPU, which describes itself as the launcher expects of a PyTorch tensor."""

    def __init__(self, shape: tuple[int, ...], dtype: Any, gpu: int) -> None:
        self.shape, self.dtype, self.device, self.gpu = shape, dtype, f"cuda:{gpu}", gpu
        self.nbytes = math.prod(shape) * dtype.itemsize
        self.address = gpu_allocate(gpu, max(self.nbytes, 1))
        self.strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        weakref.finalize(self, gpu_free, gpu, self.address).atexit = False

    def data_ptr(self) -> int:
        return self.address

    def stride(self) -> tuple[int, ...]:
        return self.strides

    def copy(self, to: int, source: int) -> None:
        gpu_copy(self.gpu, current_stream(self.gpu), to, source, self.nbytes)


class Tensor:
    """An array on a device. `_array` is what the launcher gets: NumPy's, a GpuArray, or another library's."""

    def __init__(self, array: Any, device: Device) -> None:
        self._array, self.device = array, device

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._array.shape)

    @property
    def dtype(self) -> str:
        return str(self._array.dtype).rpartition(".")[2]

    def numpy(self) -> Any:
        import numpy

        array = self._array
        if isinstance(array, GpuArray):
            result = numpy.empty(array.shape, array.dtype)
            array.copy(result.ctypes.data, array.address)
            return result
        if not isinstance(array, numpy.ndarray):
            array = numpy.from_dlpack(array.cpu() if hasattr(array, "cpu") else array)
        return array.copy()

    asnumpy = numpy

    def copyfrom(self, source_array: Any) -> Tensor:
        import numpy

        source = source_array.numpy() if isinstance(source_array, Tensor) else source_array
        source = numpy.asarray(source, _numpy_dtype(self.dtype), order="C")
        if source.shape != self.shape:
            raise ValueError(
                f"an array of shape {source.shape} cannot be copied to a tensor of shape {self.shape}"
            )
        if isinstance(self._array, GpuArray):
            self._array.copy(self._array.address, source.ctypes.data)
        elif hasattr(self._array, "new_tensor"):
            self._array.copy_(self._array.new_tensor(source))
        else:
            self._array[...] = source
        return self

    def copyto(self, target: Tensor | Device) -> Tensor:
        return (empty(self.shape, self.dtype, target) if isinstance(target, Device) else target).copyfrom(
            self
        )

    def __dlpack__(self, **options: object) -> object:
        if isinstance(self._array, GpuArray):
            raise BufferError(
                "this tensor lends its memory through __cuda_array_interface__, as torch.as_tensor takes it"
            )
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (1, 0) if self.device._gpu is None else (2, self.device.index)

    @property
    def __cuda_array_interface__(self) -> Any:
        array = self._array
        if not isinstance(array, GpuArray):
            return array.__cuda_array_interface__
        return {
            "version": 2,
            "shape": array.shape,
            "typestr": array.dtype.str,
            "data": (array.address, False),
        }

    def __repr__(self) -> str:
        return f"<Tensor shape={self.shape}, {self.device}>\n{self.numpy()!r}"


def _numpy_dtype(name: object) -> Any:
    import numpy

    if str(name).startswith(("bfloat", "float8")):
        __import__("ml_dtypes")  # which teaches NumPy these names
    return numpy.dtype(name)


def empty(shape: Any, dtype: object = "float32", device: Device | None = None) -> Tensor:
    import numpy

    shape, element, device = tuple(map(int, shape)), _numpy_dtype(dtype), device or cpu()
    if device._gpu is not None:
        return Tensor(GpuArray(shape, element, device._gpu), device)
    size = math.prod(shape) * element.itemsize
    raw = numpy.empty(size + 64, numpy.uint8)
    start = -raw.ctypes.data % 64
    return Tensor(raw[start : start + size].view(element).reshape(shape), device)


def tensor(arr: Any, device: Device | None = None) -> Tensor:
    """A copy of an array on a device."""
    import numpy

    source = arr.numpy() if isinstance(arr, Tensor) else numpy.asarray(arr)
    return empty(source.shape, source.dtype, device).copyfrom(source)


def from_dlpack(ext_tensor: Any) -> Tensor:
    """Shares another library's tensor, with no copy."""
    kind, index = ext_tensor.__dlpack_device__()
    return Tensor(getattr(ext_tensor, "_array", ext_tensor), cuda(index) if kind == 2 else cpu())
