"""The part of the kernel language that also means something outside kernels."""

from __future__ import annotations

import enum
from typing import Any, TypeVar

from ._names import offer_builtins
from ._types import ELEMENT_TYPES as _ELEMENT_TYPES
from ._types import SPELLINGS as _SPELLINGS
from ._types import base_value as base_value
from ._types import block_type as block_type
from ._types import constexpr as constexpr
from ._types import dtype as dtype
from ._types import pointer_type as pointer_type
from ._types import tensor as tensor
from ._types import unwrap as _unwrap

_unwrap_if_constexpr = _unwrap
_Decorated = TypeVar("_Decorated")

TRITON_MAX_TENSOR_NUMEL = 1 << 20
CONSTEXPR_0 = constexpr(0)
globals().update({kind.codegen_name(): kind for kind in _ELEMENT_TYPES})
pi32_t = pointer_type(_SPELLINGS["int32"])

__getattr__, __dir__ = offer_builtins(globals(), "triton.language")


class const:
    """As an annotation: the kernel does not write through this pointer."""


class tensor_descriptor(base_value):
    """What `make_tensor_descriptor` gives. Outside kernels this is only a name for annotations."""


tensor_descriptor_base = tensor_descriptor


class PropagateNan(enum.Enum):
    NONE = 0
    ALL = 0xFFFF


def get_int_dtype(bitwidth: int, signed: bool) -> dtype:
    return _SPELLINGS[f"{'i' if signed else 'u'}{_unwrap_if_constexpr(bitwidth)}"]


def builtin(function: _Decorated) -> _Decorated:
    """Lets kernels call a function whose constants follow Python. The compiler evaluates its source."""
    function.__triton_builtin__ = True  # type: ignore[attr-defined]
    return function


extern = builtin


def is_builtin(function: object) -> bool:
    return getattr(function, "__triton_builtin__", False)


def must_use_result(function: Any, message: object = True) -> Any:
    """Accepted for Triton's sake, where ignoring the function's result is an error. tilec allows it."""
    return (lambda decorated: decorated) if isinstance(function, str) else function


def _aggregate(cls: type[_Decorated]) -> type[_Decorated]:
    """Makes a class whose annotated fields are passed by value through a kernel's calls and loops."""
    cls.__triton_aggregate__ = True  # type: ignore[attr-defined]
    cls._fields = tuple(cls.__annotations__)  # type: ignore[attr-defined]
    return cls
