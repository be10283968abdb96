"""The type of a Gluon tensor, and built-ins that a program defines for itself."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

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
    """A view of shared memory. Outside kernels this is a name for annotations, which programs probe for methods."""

    load, store, gather, scatter, index, slice, permute, reshape = (
        Builtin(__name__, method)
        for method in "load store gather scatter index slice permute reshape".split()
    )


@dataclass(frozen=True)
class cat:
    """A call of `gl.cat`, which the compiler makes when a built-in returns this."""

    input: object
    other: object
    can_reorder: bool
    layout: DistributedLayout


def builtin(function: Any) -> Any:
    """Lets kernels call a Python function. Of Triton's `_semantic` it gets `cat`, which has no other way in there."""
    function._semantic = SimpleNamespace(cat=cat)
    return core.builtin(function)
