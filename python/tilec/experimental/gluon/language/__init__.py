"""Gluon's kernel language, `gl`. Its layouts also mean something outside kernels; its functions do not."""

from ....language._names import offer_builtins
from ....language._types import ELEMENT_TYPES as _ELEMENT_TYPES
from ....language.core import _unwrap_if_constexpr as _unwrap_if_constexpr
from ....language.core import base_value as base_value
from ....language.core import block_type as block_type
from ....language.core import constexpr as constexpr
from ....language.core import dtype as dtype
from ....language.core import pointer_type as pointer_type
from ....language.core import tensor as tensor
from . import amd as amd
from . import extra as extra
from . import nvidia as nvidia
from ._core import distributed_type as distributed_type
from ._core import shared_memory_descriptor as shared_memory_descriptor
from ._layouts import AutoLayout as AutoLayout
from ._layouts import BlockedLayout as BlockedLayout
from ._layouts import CoalescedLayout as CoalescedLayout
from ._layouts import DistributedLayout as DistributedLayout
from ._layouts import DistributedLinearLayout as DistributedLinearLayout
from ._layouts import DotOperandLayout as DotOperandLayout
from ._layouts import NVMMADistributedLayout as NVMMADistributedLayout
from ._layouts import NVMMASharedLayout as NVMMASharedLayout
from ._layouts import PaddedSharedLayout as PaddedSharedLayout
from ._layouts import SharedLayout as SharedLayout
from ._layouts import SharedLinearLayout as SharedLinearLayout
from ._layouts import SliceLayout as SliceLayout
from ._layouts import SwizzledSharedLayout as SwizzledSharedLayout
from ._layouts import warps_per_cta as warps_per_cta

globals().update({kind.codegen_name(): kind for kind in _ELEMENT_TYPES})
__getattr__, __dir__ = offer_builtins(globals(), "triton.experimental.gluon.language")
