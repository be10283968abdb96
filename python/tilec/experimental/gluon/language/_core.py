"""The type of a Gluon tensor, and built-ins that a program defines for itself."""

from __future__ import annotations

from collections.abc import Iterable

from ....language import core
from ....language._names import Builtin, offer_builtins
from ._layouts import DistributedLayout

__getattr__, __dir__ = offer_builtins(globals(), "triton.experimental.gluon.language")


class distributed_type(core.block_type):
    def __init__(self, element_ty: core.dtype, shape: Iterable[int], layout: DistributedLayout) -> None:
        super().__init__(element_ty, shape)
        self.layout = core._unwrap_if_constexpr(layout)
        self.name = f"<{self.shape}, {self.element_ty}, {self.layout}>"

    def _arguments(self) -> tuple[object, ...]:
        return *super()._arguments(), self.layout


class shared_memory_descriptor(core.base_value):
    """A view of shared memory.

    Outside kernels this is a name for annotations, which programs probe for methods."""

    load, store, gather, scatter, index, slice, permute, reshape = (
        Builtin(__name__, method)
        for method in "load store gather scatter index slice permute reshape".split()
    )


builtin = core.builtin
