"""Measures the error of each math function. The tests take a few samples; as a program it takes many.

    python -m tilec tests/prelude/accuracy.py [SAMPLES [NAME...]]

References are NumPy's in extended precision where it has the function, and otherwise mpmath's (on fewer
samples).
"""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest
import triton
import triton.language as tl
from mpmath import mp
from triton.language.extra import libdevice

BLOCK = 64
HAS_EXTENDED = np.finfo(np.longdouble).nmant > 60

# The interpreter tests every function. Compiling them all takes minutes: set MATH_FUNCTIONS=all.
SLOW_TO_COMPILE = pytest.mark.backends(
    "interp", "cuda", *(["cpu", "sim"] if os.environ.get("MATH_FUNCTIONS") == "all" else [])
)


@triton.jit
def apply_kernel(FUNCTION: tl.constexpr, out, a, b, c, d, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    if b is None:
        result = FUNCTION(tl.load(a + at))
    elif c is None:
        result = FUNCTION(tl.load(a + at), tl.load(b + at))
    elif d is None:
        result = FUNCTION(tl.load(a + at), tl.load(b + at), tl.load(c + at))
    else:
        result = FUNCTION(tl.load(a + at), tl.load(b + at), tl.load(c + at), tl.load(d + at))
    tl.static_assert(result.dtype == out.dtype.element_ty)
    tl.store(out + at, result)


def apply(function, *arrays, dtype=None):
    """The function of each element. Its result must have `dtype`, or else the last argument's."""
    count = len(arrays[0])
    padded = [np.resize(array, triton.cdiv(count, BLOCK) * BLOCK) for array in arrays]
    out = np.empty(len(padded[0]), dtype or arrays[-1].dtype)
    apply_kernel[(len(out) // BLOCK,)](function, out, *padded, *[None] * (4 - len(arrays)), BLOCK)
    return out[:count]


def draw(rng, dtype, count, low, high):
    """Half evenly from the part of the range near zero, half evenly from all its floats."""
    word = np.dtype(f"i{np.dtype(dtype).itemsize}")
    limit = np.finfo(dtype).max
    first, last = (
        int(np.sign(end)) * int(dtype(min(abs(end), float(limit))).view(word)) for end in (low, high)
    )
    places = rng.integers(first, last, count // 2, dtype=word, endpoint=True)
    anywhere = np.copysign(np.abs(places).view(dtype), places).astype(dtype)
    reach = 2.0 ** rng.integers(1, 11, count - count // 2)
    return np.concatenate(
        [anywhere, rng.uniform(np.maximum(low, -reach), np.minimum(high, reach)).astype(dtype)]
    )


def erfcx(x):
    if abs(x) > 1e9:
        return 1 / (x * mp.sqrt(mp.pi)) if x > 0 else mp.inf
    return mp.erfc(x) * mp.exp(x * x)


def erfcinv(y):
    if y > 0.1:
        return mp.erfinv(1 - y) if y < 1.9 else -erfcinv(2 - y)
    return mp.findroot(lambda x: mp.log(mp.erfc(x) / y), mp.sqrt(-mp.log(y))) if y > 0 else mp.inf


ALL, POSITIVE, UNIT = (-np.inf, np.inf), (0, np.inf), (-1, 1)


@dataclass(frozen=True)
class Function:
    """`bounds` are in ulps, for float32 and float64.

    Below `floor` in size, errors count as if the result were that."""

    name: str
    bounds: tuple[float, float]
    ranges: list[tuple[float, float]]
    with_numpy: Callable | None = None
    with_mpmath: Callable | None = None
    floor: float = 0
    order: int | None = None  # an integer argument before the others
    on_gpu: float | None = None  # the float32 bound, where a GPU uses an approximate instruction
    flushes: bool = False  # and that flushes the subnormals

    def run(self, *arrays):
        orders = [] if self.order is None else [np.full(len(arrays[0]), self.order, np.int32)]
        return apply(getattr(libdevice, self.name), *orders, *arrays)

    def expected(self, *arrays):
        """A pair of arrays, whose sum is the true value."""
        if self.with_numpy:
            with np.errstate(all="ignore"):
                return self.with_numpy(*(array.astype(np.longdouble) for array in arrays)), 0
        with mp.workprec(100):
            values = [self.with_mpmath(mp.mpf(float(x))) for x in arrays[0]]
            return np.array([[float(v), float(v - float(v))] for v in values], np.longdouble).T


# fmt: off
FUNCTIONS = [
    Function("exp", (1, 1), [ALL], np.exp, on_gpu=3),
    Function("exp2", (1, 1), [ALL], np.exp2, on_gpu=2.1, flushes=True),
    Function("exp10", (1, 1), [ALL], lambda x: 10**x),
    Function("expm1", (2, 2), [ALL], np.expm1),
    Function("log", (1.5, 1.5), [POSITIVE], np.log),
    Function("log2", (2, 2), [POSITIVE], np.log2),
    Function("log10", (0.51, 0.6), [POSITIVE], np.log10),
    Function("log1p", (1.8, 1.9), [(-1, np.inf)], np.log1p),
    Function("pow", (0.7, 1.1), [POSITIVE, (-1000, 1000)], np.power),
    Function("sqrt", (0.5, 0.5), [POSITIVE], np.sqrt, on_gpu=1, flushes=True),
    Function("rsqrt", (1.5, 1.5), [POSITIVE], lambda x: 1 / np.sqrt(x), on_gpu=1.6, flushes=True),
    Function("cbrt", (0.51, 1), [ALL], np.cbrt),
    Function("rcbrt", (0.51, 2), [ALL], lambda x: 1 / np.cbrt(x)),
    Function("hypot", (0.51, 1.3), [ALL] * 2, np.hypot),
    Function("rhypot", (0.51, 2.5), [ALL] * 2, lambda x, y: 1 / np.hypot(x, y)),
    Function("norm3d", (0.51, 1.5), [ALL] * 3, lambda x, y, z: np.hypot(np.hypot(x, y), z)),
    Function("rnorm3d", (0.51, 2.7), [ALL] * 3, lambda x, y, z: 1 / np.hypot(np.hypot(x, y), z)),
    Function("norm4d", (0.51, 1.8), [ALL] * 4, lambda x, y, z, w: np.hypot(np.hypot(x, y), np.hypot(z, w))),
    Function("rnorm4d", (0.51, 3), [ALL] * 4, lambda x, y, z, w: 1 / np.hypot(np.hypot(x, y), np.hypot(z, w))),
    Function("sin", (1.6, 1.6), [ALL], np.sin),
    Function("cos", (1.6, 1.6), [ALL], np.cos),
    Function("tan", (3.5, 3.5), [ALL], np.tan),
    Function("sinpi", (1.7, 1.7), [ALL], None, mp.sinpi),
    Function("cospi", (1.7, 1.7), [ALL], None, mp.cospi),
    Function("asin", (2.5, 2.5), [UNIT], np.arcsin),
    Function("acos", (1.5, 1.5), [UNIT], np.arccos),
    Function("atan", (2, 2), [ALL], np.arctan),
    Function("atan2", (2, 2), [ALL] * 2, np.arctan2),
    Function("sinh", (2.5, 2.5), [ALL], np.sinh),
    Function("cosh", (1.7, 1.7), [ALL], np.cosh),
    Function("tanh", (2.6, 2.6), [ALL], np.tanh, on_gpu=3.3),
    Function("asinh", (2.3, 2.3), [ALL], np.arcsinh),
    Function("acosh", (2.6, 2.5), [(1, np.inf)], np.arccosh),
    Function("atanh", (2.4, 2.4), [UNIT], np.arctanh),
    Function("erf", (1.5, 1.5), [ALL], None, mp.erf),
    Function("erfc", (6.5, 5), [(-1e6, 1e6)], None, mp.erfc),
    Function("erfcx", (6, 5), [ALL], None, erfcx),
    Function("normcdf", (6.5, 6), [(-1e6, 1e6)], None, mp.ncdf),
    Function("erfinv", (0.51, 5), [UNIT], None, mp.erfinv),
    Function("erfcinv", (0.51, 5), [(0, 2)], None, erfcinv),
    Function("normcdfinv", (0.51, 7), [(0, 1)], None, lambda p: -mp.sqrt(2) * erfcinv(2 * p)),
    Function("lgamma", (0.51, 6), [POSITIVE], None, mp.loggamma),
    Function("tgamma", (0.51, 7), [(-170, 200)], None, lambda x: mp.gamma(x) if x > 0 or x % 1 else mp.nan),
    Function("j0", (0.51, 12), [ALL], None, mp.j0, floor=0.5),
    Function("j1", (0.51, 8), [ALL], None, mp.j1, floor=0.5),
    Function("y0", (0.51, 20), [POSITIVE], None, lambda x: mp.bessely(0, x), floor=0.5),
    Function("y1", (0.51, 12), [POSITIVE], None, lambda x: mp.bessely(1, x), floor=0.5),
    Function("jn", (0.51, 12), [ALL], None, lambda x: mp.besselj(9, x), floor=0.5, order=9),
    Function("yn", (0.51, 30), [POSITIVE], None, lambda x: mp.bessely(9, x), floor=0.5, order=9),
    Function("cyl_bessel_i0", (0.51, 7), [(-1000, 1000)], None, lambda x: mp.besseli(0, x)),
    Function("cyl_bessel_i1", (0.51, 7), [(-1000, 1000)], None, lambda x: mp.besseli(1, x)),
]
# fmt: on


def ulps(got, expected, remainder=0, floor=0):
    with np.errstate(all="ignore"):
        nearest = expected.astype(got.dtype)
        size = np.minimum(np.maximum(np.abs(expected), floor), np.finfo(got.dtype).max)
        power = np.where(size > 0, np.frexp(size)[1] - 1, -2000).clip(np.finfo(got.dtype).minexp)
        error = np.abs(got - expected - remainder) / np.ldexp(
            np.longdouble(1), power - np.finfo(got.dtype).nmant
        )
    agrees = (np.isinf(nearest) & (got == nearest)) | (np.isnan(got) & np.isnan(nearest))
    return np.where(agrees, 0, np.where(np.isnan(error), np.inf, error))


def samples(function, dtype, count):
    rng = np.random.default_rng(count)
    arrays = [draw(rng, dtype, count, *ends) for ends in function.ranges]
    return arrays, function.expected(*arrays)


def is_subnormal(x):
    return (x != 0) & (np.abs(x) < np.finfo(np.float32).tiny)


def worst(function, arrays, expected, flushes=False):
    """The largest error, and the arguments that give it."""
    errors = ulps(function.run(*arrays), *expected, function.floor)
    if flushes:
        errors[is_subnormal(arrays[0]) | is_subnormal(expected[0])] = 0
    return float(errors.max()), [float(array[errors.argmax()]) for array in arrays]


def main(count="2000000", *names):
    for function in FUNCTIONS:
        if not names or function.name in names:
            share = int(count) if function.with_numpy else max(int(count) // 500, 100)
            results = [
                worst(function, *samples(function, dtype, share)) for dtype in (np.float32, np.float64)
            ]
            print(
                f"{function.name:14}", *(f"{error:6.2f} at {str(at):26}" for error, at in results), flush=True
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
