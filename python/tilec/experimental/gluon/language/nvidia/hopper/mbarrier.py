"""Barriers in shared memory, which can also count bytes."""

from ......language._names import offer_builtins
from ..ampere.mbarrier import MBarrierLayout as MBarrierLayout

__getattr__, __dir__ = offer_builtins(globals(), "triton.experimental.gluon.language.nvidia.hopper.mbarrier")
