"""The kernel language, `tl`. Its functions are the compiler's own, and can only be called inside kernels."""

from . import core as core
from . import extra as extra
from . import math as math
from . import random as random
from . import standard as standard
from . import target_info as target_info
from ._names import offer_builtins
from ._types import ELEMENT_TYPES as _ELEMENT_TYPES
from ._types import parse_type as _parse_type
from .core import TRITON_MAX_TENSOR_NUMEL as TRITON_MAX_TENSOR_NUMEL
from .core import PropagateNan as PropagateNan
from .core import block_type as block_type
from .core import const as const
from .core import constexpr as constexpr
from .core import dtype as dtype
from .core import pi32_t as pi32_t
from .core import pointer_type as pointer_type
from .core import tensor as tensor
from .core import tensor_descriptor as tensor_descriptor
from .extra import libdevice as libdevice

globals().update({kind.codegen_name(): kind for kind in _ELEMENT_TYPES})
__getattr__, __dir__ = offer_builtins(globals(), "triton.language")


def str_to_ty(name: str, constant: object = None) -> dtype:
    """The type that a signature spells as `name`, such as "*fp16"."""
    return _parse_type(name)
