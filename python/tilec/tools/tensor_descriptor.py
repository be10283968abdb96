"""A tensor that a kernel reads and writes in blocks, described on the host."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import ArgumentError
from ..runtime._tensors import strides_of


@dataclass
class TensorDescriptor:
    """Strides are in elements. Reading outside `shape` gives the padding, "zero" or "nan"."""

    base: Any
    shape: Sequence[int]
    strides: Sequence[int]
    block_shape: Sequence[int]
    padding: str = "zero"

    def __post_init__(self) -> None:
        rank = len(self.shape)
        if not 1 <= rank <= 5 or len(self.strides) != rank or len(self.block_shape) != rank:
            raise ArgumentError("a descriptor's shape, strides and block shape need one rank, from 1 to 5")
        if self.strides[-1] != 1:
            raise ArgumentError("a descriptor's last axis must be contiguous")
        if self.padding not in ("zero", "nan"):
            raise ArgumentError(f"a descriptor's padding is 'zero' or 'nan', not {self.padding!r}")

    @staticmethod
    def from_tensor(tensor: Any, block_shape: Sequence[int], padding: str = "zero") -> TensorDescriptor:
        return TensorDescriptor(tensor, tensor.shape, strides_of(tensor), block_shape, padding)

    def _fields(self) -> tuple[object, ...]:
        """The items of its tilec_value."""
        return self.base, tuple(self.shape), tuple(self.strides), tuple(self.block_shape), self.padding
