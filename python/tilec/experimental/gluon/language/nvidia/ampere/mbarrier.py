"""Barriers in shared memory."""

from ......language._names import offer_builtins
from ..._layouts import Bases, SwizzledSharedLayout

__getattr__, __dir__ = offer_builtins(globals(), "triton.experimental.gluon.language.nvidia.ampere.mbarrier")


def MBarrierLayout(cga_layout: Bases | None = None) -> SwizzledSharedLayout:
    return SwizzledSharedLayout(1, 1, 1, [0], cga_layout or [])
