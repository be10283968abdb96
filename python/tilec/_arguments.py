"""How the extension reads the arguments whose classes it does not know. It asks once for each class."""

from __future__ import annotations

import enum
import numbers
import operator
import sys
from collections.abc import Callable
from typing import Any

from ._core import DTYPE_NAMES
from .compiler.errors import UnsupportedLanguageConstruct
from .errors import ArgumentError
from .language._types import constexpr, dtype, from_foreign_dtype
from .runtime._source import SourceFunction
from .runtime._tensors import TensorWrapper
from .runtime.driver import current_stream
from .tools.tensor_descriptor import TensorDescriptor

# The extension's `Reader`, which says what each helper must do.
Reader = enum.IntEnum(
    "Reader", "OBJECT CODE PLAIN CONSTEXPR DTYPE NAMED_TUPLE DESCRIPTOR EXCHANGE ARRAY DLPACK FIELDS", start=0
)

_DTYPE_CODES = {name: code for code, name in enumerate(DTYPE_NAMES)}
_DLPACK_CPU, _DLPACK_CUDA, _DLPACK_PINNED, _DLPACK_MANAGED = 1, 2, 3, 13
_DLPACK_DEVICES = {"cpu": _DLPACK_CPU, "cuda": _DLPACK_CUDA}


def reader_for(value: Any) -> tuple[int, object]:
    kind = type(value)
    if plain := plain_reader(value):
        return Reader.PLAIN, plain
    if isinstance(value, tuple):
        return Reader.NAMED_TUPLE, None
    if isinstance(value, constexpr):
        return Reader.CONSTEXPR, None
    if isinstance(value, dtype):
        return Reader.DTYPE, dtype_code
    if isinstance(value, SourceFunction):
        return Reader.CODE, None
    if isinstance(value, TensorDescriptor):
        return Reader.DESCRIPTOR, kind._fields
    if isinstance(value, type):
        return Reader.OBJECT, None
    if hasattr(kind, "__dlpack_c_exchange_api__") and not _redefines_address(kind):
        return Reader.EXCHANGE, kind.__dlpack_c_exchange_api__
    if hasattr(value, "data_ptr") and hasattr(value, "dtype"):
        return Reader.FIELDS, tensor_fields
    if hasattr(kind, "__array_struct__"):
        return Reader.ARRAY, None
    if hasattr(kind, "__dlpack__"):
        return Reader.DLPACK, dlpack_capsule
    return Reader.OBJECT, None


def plain_reader(value: object) -> Callable[[Any], object] | None:
    """What turns a number, string or sequence of some other class, such as NumPy's, into the built-in one."""
    numpy = sys.modules.get("numpy")
    if isinstance(value, bool) or (numpy and isinstance(value, numpy.bool_)):
        return bool
    if isinstance(value, numbers.Integral):
        return lambda number: int(operator.index(number))
    if isinstance(value, numbers.Real):
        return float
    if isinstance(value, str):
        return str.__str__
    if isinstance(value, (list, tuple)) and not hasattr(value, "_fields"):
        return tuple
    return None


def _redefines_address(kind: type) -> bool:
    """Whether a subclass of a tensor class has its own idea of `data_ptr`, which DLPack would not see."""
    return sum("data_ptr" in vars(base) for base in kind.__mro__) > 1


def dtype_code(element_type: dtype) -> int:
    """The tilec_dtype, or 0 for a type that has none."""
    return _DTYPE_CODES.get(element_type.name, 0)


def element_code(tensor: Any, parameter: str) -> int:
    element_type = from_foreign_dtype(tensor.dtype)
    if element_type is not None and not dtype_code(element_type) and element_type.is_fp8():
        cause = f"argument '{parameter}' has AMD's type {element_type}, not supported in this architecture"
        raise UnsupportedLanguageConstruct(None, None, cause)
    if element_type is None or not dtype_code(element_type):
        raise ArgumentError(f"argument '{parameter}' has elements of type {tensor.dtype}, which tilec lacks")
    return dtype_code(element_type)


def tensor_fields(tensor: Any) -> tuple[object, ...]:
    """Describes anything that has `data_ptr()` and `dtype`. The extent of an unknown class is left open."""
    address, shape, strides = tensor.data_ptr(), None, None
    sized: Any
    if isinstance(tensor, TensorWrapper):
        is_same_size = getattr(tensor.base.dtype, "itemsize", 0) == tensor.dtype.itemsize
        sized = tensor.base if is_same_size else None
    else:
        sized = tensor
    is_read_only = False
    if hasattr(sized, "stride"):
        shape, strides = tuple(sized.shape), sized.stride()
    elif hasattr(sized, "__array_interface__"):
        shape, strides = sized.shape, tuple(stride // sized.itemsize for stride in sized.strides)
        is_read_only = not sized.flags.writeable
    # An object that names no device is taken to be wherever the launch runs.
    device_name, _, index = str(getattr(tensor, "device", "")).partition(":")
    device = _DLPACK_DEVICES.get(device_name, 0) if device_name else _DLPACK_PINNED
    return address, device, int(index or -1) if device else 0, shape, strides, is_read_only


def dlpack_capsule(tensor: Any) -> object:
    device, index = tensor.__dlpack_device__()
    is_on_gpu = device in (_DLPACK_CUDA, _DLPACK_MANAGED)
    stream = (current_stream(index) or 1) if is_on_gpu else None  # DLPack calls the default stream 1
    try:
        return tensor.__dlpack__(stream=stream, max_version=(1, 0), copy=False)
    except TypeError:
        return tensor.__dlpack__(stream=stream)


def is_pinned(tensor: Any) -> bool:
    tensor = tensor.base if isinstance(tensor, TensorWrapper) else tensor
    return hasattr(tensor, "is_pinned") and bool(tensor.is_pinned())


def intern_constant(table: dict[object, tuple[object, str]], value: object) -> tuple[object, str]:
    """The one object in `table` that stands for all that equal `value`, and a text that names it."""
    key = (type(value), value)
    try:
        entry = table.get(key)
    except TypeError:  # it may change, so the table keeps a copy, under its contents
        import copy
        import pickle

        key = (type(value), pickle.dumps(value))
        return table.get(key) or table.setdefault(key, (copy.deepcopy(value), repr(value)))
    return entry or table.setdefault(key, (value, repr(value)))
