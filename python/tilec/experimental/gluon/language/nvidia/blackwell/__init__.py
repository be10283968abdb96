"""Blackwell. Its layouts and `get_tmem_reg_layout` work; a kernel that uses its instructions is refused."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ......language._names import offer_builtins
from ......language._types import dtype
from ..._layouts import Bases, Layout, Numbers, ask
from ..ampere import async_copy as async_copy
from ..hopper import mbarrier as mbarrier
from . import tma as tma

__getattr__, __dir__ = offer_builtins(globals(), "triton.experimental.gluon.language.nvidia.blackwell")


@dataclass(frozen=True, eq=False, repr=False)
class TensorMemoryLayout(Layout):
    _module = "gl.nvidia.blackwell."

    block: Numbers
    col_stride: int
    cta_split_num: Numbers | None = None
    two_ctas: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class TensorMemoryScalesLayout(Layout):
    _module = "gl.nvidia.blackwell."

    cta_split_num: Numbers | None = None


def get_tmem_reg_layout(
    element_ty: dtype,
    shape: Numbers,
    layout: Layout,
    num_warps: int,
    instr_variant: str = "32x32b",
    cga_layout: Bases = (),
) -> Any:
    """The registers that a load from tensor memory fills."""
    return ask(
        "gl.nvidia.blackwell.get_tmem_reg_layout",
        element_ty,
        shape,
        layout,
        num_warps,
        instr_variant,
        cga_layout,
    )
