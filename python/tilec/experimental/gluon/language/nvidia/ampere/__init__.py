"""Ampere: mma.sync, cp.async and mbarriers."""

from ......language._names import offer_builtins
from . import async_copy as async_copy
from . import mbarrier as mbarrier

__getattr__, __dir__ = offer_builtins(globals(), "triton.experimental.gluon.language.nvidia.ampere")
