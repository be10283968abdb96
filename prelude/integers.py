"""Bit manipulation on integers of 32 and 64 bits."""

from . import core, ir


def matched(*arguments):
    """A caller's arguments in the type of their sum."""
    total = 0
    for x in arguments:
        total = total + x
    dtype = core.to_tensor(total).dtype
    assert dtype.is_int() and dtype.primitive_bitwidth >= 32, (
        f"Expected integers of 32 or 64 bits but got {dtype}"
    )
    return [core.cast(x, dtype) for x in arguments]


def _unsigned(x):
    return x.to(core.uint32 if x.dtype.primitive_bitwidth == 32 else core.uint64)


def first_set(x):
    """The place of the lowest set bit, counted from 1; 0 for 0."""
    return x.dtype.primitive_bitwidth - ir.leading_zeros(x & ~(x - 1)).to(core.int32)


def reverse_bits(x):
    """Swaps the halves, then the quarters within them, and so on."""
    word = _unsigned(x)
    width = x.dtype.primitive_bitwidth
    half = width // 2
    while half > 0:
        low_halves = 0xFFFFFFFFFFFFFFFF // ((1 << half) + 1) >> (64 - width)
        word = ((word & low_halves) << half) | ((word >> half) & low_halves)
        half = half // 2
    return word.to(x.dtype)


def pick_bytes(low, high, selectors):
    """Byte i of the result is that one of the eight in (high, low) which the low three bits of nibble i
    name."""
    result = 0
    for i in range(4):
        selector = selectors >> (4 * i)
        word = core.where(selector & 4 != 0, high, low)
        result = result | (((word >> ((selector & 3) * 8)) & 255) << (8 * i))
    return result
