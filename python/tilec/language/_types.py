"""The language's types and `constexpr`, for code outside kernels. Inside one, the compiler has its own."""

from __future__ import annotations

import enum
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any


class base_value:
    """Anything that a kernel's variable can hold."""


class tensor(base_value):
    """A tile or scalar of a running kernel. Outside kernels this is only a name for annotations."""


class constexpr(base_value):
    """Marks a parameter, or wraps a global, whose value is known when the kernel is compiled."""

    def __init__(self, value: Any) -> None:
        self.value = unwrap(value)

    def __class_getitem__(cls, kind: object) -> type[constexpr]:
        return cls

    def __repr__(self) -> str:
        return f"constexpr[{self.value}]"

    def __hash__(self) -> int:
        return hash(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __index__(self) -> int:
        return operator.index(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __iter__(self) -> Iterator[Any]:
        yield from self.value

    def __getitem__(self, index: Any) -> Any:
        return self.value[unwrap(index)]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.value(*args, **kwargs)


def unwrap(value: Any) -> Any:
    """`value` without any `constexpr` round it or round its items."""
    if type(value) in (list, tuple):
        return type(value)(map(unwrap, value))
    return value.value if isinstance(value, constexpr) else value


def _lift_operators() -> None:
    def lifted(apply: Callable[..., Any], order: int) -> Callable[..., constexpr]:
        return lambda *operands: constexpr(apply(*map(unwrap, operands[::order])))

    for name in "add sub mul truediv floordiv mod pow and or xor lshift rshift".split():
        setattr(constexpr, f"__r{name}__", lifted(getattr(operator, f"__{name}__"), -1))
        setattr(constexpr, f"__{name}__", lifted(getattr(operator, f"__{name}__"), 1))
    for name in "eq ne lt le gt ge neg pos invert".split():
        setattr(constexpr, f"__{name}__", lifted(getattr(operator, f"__{name}__"), 1))


_lift_operators()

# Each float type's width, mantissa width and exponent bias.
_FLOAT_FORMATS = {
    "fp8e4b15": (8, 3, 15),
    "fp8e4nv": (8, 3, 7),
    "fp8e4b8": (8, 3, 8),
    "fp8e5": (8, 2, 15),
    "fp8e5b16": (8, 2, 16),
    "fp16": (16, 10, 15),
    "bf16": (16, 7, 127),
    "fp32": (32, 23, 127),
    "fp64": (64, 52, 1023),
}


class dtype:
    """The type of an element. For each name there is also a test, such as `is_fp16()` or `is_uint8()`."""

    SINT_TYPES = ["int8", "int16", "int32", "int64"]
    UINT_TYPES = ["int1", "uint8", "uint16", "uint32", "uint64"]
    FP_TYPES = list(_FLOAT_FORMATS)
    STANDARD_FP_TYPES = ["fp16", "bf16", "fp32", "fp64"]
    OTHER_TYPES = ["void"]

    class SIGNEDNESS(enum.Enum):
        SIGNED = 0
        UNSIGNED = 1

    def __init__(self, name: str) -> None:
        self.name: str = unwrap(name)
        if not self.is_dtype(self.name):
            raise ValueError(f"there is no type called {name!r}")
        self.primitive_bitwidth = 0
        if self.is_floating():
            self.primitive_bitwidth, self.fp_mantissa_width, self.exponent_bias = _FLOAT_FORMATS[self.name]
        elif self.is_int():
            self.primitive_bitwidth = self.int_bitwidth = int(self.name.partition("int")[2])
            self.int_signedness = self.SIGNEDNESS(int(self.is_int_unsigned()))
        self.itemsize = self.primitive_bitwidth // 8

    @classmethod
    def is_dtype(cls, name: object) -> bool:
        return name in cls.SINT_TYPES + cls.UINT_TYPES + cls.FP_TYPES + cls.OTHER_TYPES

    def is_floating(self) -> bool:
        return self.name in self.FP_TYPES

    def is_standard_floating(self) -> bool:
        return self.name in self.STANDARD_FP_TYPES

    def is_fp8(self) -> bool:
        return self.name.startswith("fp8")

    def is_int_signed(self) -> bool:
        return self.name in self.SINT_TYPES

    def is_int_unsigned(self) -> bool:
        return self.name in self.UINT_TYPES

    def is_int(self) -> bool:
        return self.is_int_signed() or self.is_int_unsigned()

    def is_bool(self) -> bool:
        return self.name == "int1"

    def is_ptr(self) -> bool:
        return isinstance(self, pointer_type)

    def is_block(self) -> bool:
        return isinstance(self, block_type)

    def is_const(self) -> bool:
        return self.name.startswith("const_")

    def get_int_max_value(self) -> int:
        return (1 << (self.int_bitwidth - self.is_int_signed())) - 1

    def get_int_min_value(self) -> int:
        return -(1 << (self.int_bitwidth - 1)) if self.is_int_signed() else 0

    @property
    def scalar(self) -> dtype:
        return self

    def codegen_name(self) -> str:
        """Its name in `triton.language`."""
        return self.name.replace("fp", "float").replace("bf", "bfloat")

    def mangle(self) -> str:
        """Its name in a signature."""
        return f"{'i' if self.is_int_signed() else 'u'}{self.int_bitwidth}" if self.is_int() else self.name

    def __eq__(self, other: object) -> bool:
        other = unwrap(other)
        return isinstance(other, dtype) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"triton.language.{self.codegen_name()}" if type(self) is dtype else self.name


class pointer_type(dtype):
    def __init__(self, element_ty: dtype, address_space: int = 1, const: bool = False) -> None:
        self.element_ty: dtype = unwrap(element_ty)
        if not isinstance(self.element_ty, dtype):
            raise TypeError(f"a pointer needs an element type, such as tl.float32, but got {element_ty!r}")
        self.address_space, self.const = address_space, const
        self.name = f"{'const_' if const else ''}pointer<{self.element_ty}>"

    def mangle(self) -> str:
        return f"*{'k' if self.const else ''}{self.element_ty.mangle()}"


class block_type(dtype):
    def __init__(self, element_ty: dtype, shape: Iterable[int]) -> None:
        self.element_ty: dtype = unwrap(element_ty)
        self.shape = tuple(map(unwrap, shape))
        self.numel = math.prod(self.shape)
        self.name = f"<{self.shape}, {self.element_ty}>"

    def _arguments(self) -> tuple[object, ...]:
        """What would construct it."""
        return self.element_ty, self.shape

    def get_block_shapes(self) -> tuple[int, ...]:
        return self.shape

    @property
    def scalar(self) -> dtype:
        return self.element_ty

    @property
    def nbytes(self) -> int:
        return self.numel * self.element_ty.itemsize


ELEMENT_TYPES = [
    dtype(name) for name in dtype.SINT_TYPES + dtype.UINT_TYPES + dtype.FP_TYPES + dtype.OTHER_TYPES
]
for _element in ELEMENT_TYPES:
    setattr(dtype, f"is_{_element.name}", lambda self, name=_element.name: self.name == name)

# Every spelling of an element type: the language's, a signature's, Python's, NumPy's and PyTorch's.
SPELLINGS = {name: kind for kind in ELEMENT_TYPES for name in (kind.name, kind.codegen_name(), kind.mangle())}
SPELLINGS |= {
    other: SPELLINGS[name]
    for name, others in {
        "int1": "bool i1 B",
        "int32": "int",
        "fp32": "float",
        "fp16": "half",
        "fp64": "double",
        "fp8e4nv": "float8_e4m3fn",
        "fp8e5": "float8_e5m2",
        "fp8e4b8": "float8_e4m3fnuz",
        "fp8e5b16": "float8_e5m2fnuz",
    }.items()
    for other in others.split()
}


def parse_type(text: str) -> dtype:
    """The type that is printed, or spelt in a signature, as `text`."""
    for prefix, is_const in (("*k", True), ("*", False), ("const_pointer<", True), ("pointer<", False)):
        if text.startswith(prefix):
            return pointer_type(parse_type(text.removeprefix(prefix).removesuffix(">")), const=is_const)
    return SPELLINGS[text]


def from_foreign_dtype(foreign: object) -> dtype | None:
    """The element type that an array library's dtype stands for."""
    name = foreign.__name__ if isinstance(foreign, type) else str(foreign)
    return SPELLINGS.get(name.rpartition(".")[2])
