"""A tensor that TMA copies in blocks, described on the host."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ....errors import ArgumentError
from ....runtime._tensors import strides_of
from ....tools import tensor_descriptor
from ..language import NVMMASharedLayout, constexpr


class TensorDescriptor(tensor_descriptor.TensorDescriptor):
    """`layout` is that of a block in shared memory."""

    def __init__(
        self,
        base: Any,
        shape: Sequence[int],
        strides: Sequence[int],
        block_shape: Sequence[int],
        layout: NVMMASharedLayout,
        padding: str = "zero",
    ) -> None:
        super().__init__(base, shape, strides, block_shape, padding)
        if not isinstance(layout, NVMMASharedLayout):
            raise ArgumentError(f"a descriptor's layout must be an NVMMASharedLayout, not {layout!r}")
        self.layout = layout

    @staticmethod
    def from_tensor(  # type: ignore[override]
        tensor: Any, block_shape: Sequence[int], layout: NVMMASharedLayout, padding: str = "zero"
    ) -> TensorDescriptor:
        return TensorDescriptor(tensor, tensor.shape, strides_of(tensor), block_shape, layout, padding)

    def _fields(self) -> tuple[object, ...]:
        return *super()._fields(), constexpr(self.layout)
