"""Stand-ins for tensors, and the few operations on them that must work for every array library."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

from ..language._types import dtype as language_dtype

_mock_numbers = itertools.count()


class MockTensor:
    """Takes a tensor's place in `warmup`. It counts as aligned, and as overlapping no other."""

    def __init__(self, dtype: Any, shape: Sequence[int] | None = None, device: str = "") -> None:
        self.dtype, self.device = dtype, device
        self.shape = [1] if shape is None else shape
        self._address = (1 + next(_mock_numbers) % 0xFFFF) << 40

    @staticmethod
    def wrap_dtype(argument: Any) -> Any:
        kind = type(argument)
        return MockTensor(argument) if (kind.__module__, kind.__name__) == ("torch", "dtype") else argument

    def data_ptr(self) -> int:
        return self._address

    def stride(self) -> tuple[int, ...]:
        return tuple(math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))


class TensorWrapper:
    """A tensor's memory, seen with another element type."""

    def __init__(self, base: Any, dtype: language_dtype) -> None:
        self.base, self.dtype = base, dtype
        self.data, self.shape, self.device = base.data, base.shape, getattr(base, "device", "cpu")

    def data_ptr(self) -> int:
        return address_of(self.base)

    def stride(self, *axis: int) -> Any:
        return self.base.stride(*axis)

    def element_size(self) -> int:
        return int(self.base.dtype.itemsize)

    def cpu(self) -> TensorWrapper:
        return TensorWrapper(self.base.cpu(), self.dtype)

    def to(self, device: object) -> TensorWrapper:
        return TensorWrapper(self.base.to(device), self.dtype)

    def clone(self) -> TensorWrapper:
        return TensorWrapper(copy_of(self.base), self.dtype)

    def new_empty(self, sizes: Sequence[int]) -> TensorWrapper:
        return TensorWrapper(self.base.new_empty(sizes), self.dtype)

    def copy_(self, other: TensorWrapper) -> None:
        assign(self.base, other.base)

    def zero_(self) -> None:
        fill_with_zeros(self.base)

    def __repr__(self) -> str:
        return f"TensorWrapper[{self.dtype}]({self.base})"


def reinterpret(tensor: Any, dtype: language_dtype) -> Any:
    """`tensor`, for a kernel to see with elements of type `dtype`."""
    if isinstance(tensor, TensorWrapper):
        return tensor.base if dtype == tensor.base.dtype else TensorWrapper(tensor.base, dtype)
    if not hasattr(tensor, "data_ptr") and not hasattr(tensor, "__array_interface__"):
        raise TypeError(f"cannot reinterpret a {type(tensor).__name__}, which is not a tensor")
    return TensorWrapper(tensor, dtype)


def address_of(tensor: Any) -> int:
    return int(tensor.data_ptr() if hasattr(tensor, "data_ptr") else tensor.__array_interface__["data"][0])


def strides_of(tensor: Any) -> tuple[int, ...]:
    """In elements."""
    if hasattr(tensor, "stride"):
        return tuple(tensor.stride())
    return tuple(stride // tensor.dtype.itemsize for stride in tensor.strides)


def copy_of(tensor: Any) -> Any:
    return tensor.clone() if hasattr(tensor, "clone") else tensor.copy()


def assign(tensor: Any, source: Any) -> None:
    if hasattr(tensor, "copy_"):
        tensor.copy_(source)
    else:
        tensor[...] = source


def fill_with_zeros(tensor: Any) -> None:
    if hasattr(tensor, "zero_"):
        tensor.zero_()
    else:
        tensor[...] = 0
