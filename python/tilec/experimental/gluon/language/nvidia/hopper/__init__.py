"""Hopper: wgmma and TMA."""

from ......language._names import offer_builtins
from ..ampere import async_copy as async_copy
from . import cluster as cluster
from . import mbarrier as mbarrier
from . import tma as tma

__getattr__, __dir__ = offer_builtins(globals(), "triton.experimental.gluon.language.nvidia.hopper")
