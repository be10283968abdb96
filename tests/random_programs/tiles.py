"""Tiles in NumPy, for the model. They share no code with tilec, and convert no type unasked."""

import operator

import ml_dtypes
import numpy as np
from program import is_float


class Undefined(Exception):
    """Two right compilers could give this program different results."""


def require(condition, what):
    if not condition:
        raise Undefined(what)


def require_exact(magnitudes, terms, dtype):
    """A float sum is the same in any order if its terms are whole and every partial sum fits."""
    if is_float(dtype):
        whole = all((term.astype(float) % 1 == 0).all() for term in terms)
        require(whole and (magnitudes <= 2 ** (ml_dtypes.finfo(dtype).nmant + 1)).all(), "an inexact sum")


def convert(data, dtype):
    if dtype.kind == "b":
        return data != 0
    if is_float(data.dtype) and not is_float(dtype):
        info, wide = np.iinfo(dtype), data.astype(float)
        inside = np.where((wide > info.min) & (wide < info.max), wide, 0).astype(dtype)
        return np.where(
            wide >= info.max, dtype.type(info.max), np.where(wide <= info.min, dtype.type(info.min), inside)
        )
    if is_float(dtype) and dtype.itemsize == 1:
        largest = float(ml_dtypes.finfo(dtype).max)
        return np.clip(data.astype(np.float32), -largest, largest).astype(dtype)
    return (data.astype(np.float32) if is_float(data.dtype) and data.itemsize < 4 else data).astype(dtype)


def data_of(value, dtype):
    """A tile of this dtype, or a literal that it holds exactly."""
    if isinstance(value, Tile):
        require(value.dtype == dtype, "mixed types")
        return value.data
    data = np.array(value, dtype)
    require(data.item() == value and (is_float(dtype) or isinstance(value, int)), "a literal of another type")
    return data


def remainder(left, right):
    require(not is_float(left.dtype) and right.all(), "a remainder by zero")
    if left.dtype.kind == "i":
        require(not ((left == np.iinfo(left.dtype).min) & (right == -1)).any(), "a quotient that overflows")
    return np.fmod(left, right)


def quotient(left, right):
    return (left - remainder(left, right)) // right


def multiply(left, right):
    product = left * right
    if Tile.may_fuse and is_float(left.dtype):
        wide = np.longdouble if left.itemsize == 8 else float
        exact = left.astype(wide) * right.astype(wide)
        narrow = left.itemsize < 8 or all((x.astype(np.float32) == x).all() for x in (left, right))
        require(narrow and np.array_equal(exact, product.astype(wide), equal_nan=True), "an inexact product")
    return product


class Tile:
    may_fuse = False  # whether the compiler may leave a product unrounded
    may_regroup = False  # and whether it may reorder a running sum

    def __init__(self, data, magnitudes=None):
        self.data = np.asarray(data)
        self.magnitudes = magnitudes  # of a matrix product's terms, among which an addend may be summed

    dtype = property(lambda self: self.data.dtype)
    shape = property(lambda self: self.data.shape)

    def to(self, dtype, bitcast=False):
        if not bitcast:
            return self if dtype == self.dtype else Tile(convert(self.data, dtype))
        require(dtype.itemsize == self.dtype.itemsize, "a bitcast between widths")
        if is_float(self.dtype):
            require(getattr(self, "is_canonical", False), "the bits of a NaN or of a zero")
        return Tile(self.data.view(dtype))

    def __getitem__(self, index):
        return Tile(self.data[index])

    def __bool__(self):
        require(self.shape == () and self.dtype == bool, "a condition that is not one bool")
        return bool(self.data)

    def __index__(self):
        return self.data.__index__()

    def __iadd__(self, other):
        if Tile.may_regroup and is_float(self.dtype):
            terms = [self.data, data_of(other, self.dtype)]
            require_exact(sum(abs(term.astype(float)) for term in terms), terms, self.dtype)
        return self + other

    def __neg__(self):
        return Tile(-self.data)

    def __invert__(self):
        return Tile(~self.data)


def define(name, function, reflects=True):
    def forward(self, other):
        if not isinstance(other, Tile | int | float):
            return NotImplemented
        require(self.dtype != bool or name in ("and", "or", "xor", "eq", "ne"), "arithmetic on bools")
        for product, addend in ((self, other), (other, self)) if name == "add" else ():
            if getattr(product, "magnitudes", None) is not None:
                terms = data_of(addend, self.dtype)
                require_exact(product.magnitudes + abs(terms.astype(float)), [terms], self.dtype)
        return Tile(function(self.data, data_of(other, self.dtype)))

    setattr(Tile, f"__{name}__", forward)
    if reflects:
        setattr(Tile, f"__r{name}__", lambda self, other: forward(Tile(data_of(other, self.dtype)), self))


for name in ("add", "sub", "and", "or", "xor", "lshift", "rshift"):
    define(name, getattr(operator, f"__{name}__"))
for name, function in dict(mul=multiply, floordiv=quotient, mod=remainder).items():
    define(name, function)
for name in ("lt", "le", "gt", "ge", "eq", "ne"):
    define(name, getattr(operator, name), reflects=False)
