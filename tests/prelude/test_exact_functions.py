"""The functions of libdevice that have one right answer: directed rounding, conversions, and operations on
bits."""

import itertools
import math
import operator
from fractions import Fraction

import numpy as np
import pytest
import triton
import triton.language as tl
from accuracy import SLOW_TO_COMPILE, apply, draw
from triton.language.extra import libdevice

pytestmark = SLOW_TO_COMPILE

FLOATS = [np.float32, np.float64]
TYPES = {
    "float": np.float32,
    "double": np.float64,
    "int": np.int32,
    "uint": np.uint32,
    "ll": np.int64,
    "ull": np.uint64,
}
MODES = ["rn", "rz", "rd", "ru"]


@triton.jit
def in_each_mode(FUNCTIONS: tl.constexpr, out, a, b, c, N: tl.constexpr):
    at = tl.arange(0, N)
    for i in tl.static_range(len(FUNCTIONS)):
        if b is None:
            result = FUNCTIONS[i](tl.load(a + at))
        elif c is None:
            result = FUNCTIONS[i](tl.load(a + at), tl.load(b + at))
        else:
            result = FUNCTIONS[i](tl.load(a + at), tl.load(b + at), tl.load(c + at))
        tl.store(out + i * N + at, result)


def run_modes(name, dtype, *arrays):
    """The results, by mode."""
    modes = [mode for mode in MODES if hasattr(libdevice, f"{name}_{mode}")]
    out = np.empty((len(modes), len(arrays[0])), dtype)
    functions = tuple(getattr(libdevice, f"{name}_{mode}") for mode in modes)
    in_each_mode[(1,)](functions, out, *arrays, *[None] * (3 - len(arrays)), out.shape[1])
    return dict(zip(modes, out))


def rounded(exact, dtype, mode):
    info = np.finfo(dtype)
    power = exact.numerator.bit_length() - exact.denominator.bit_length()
    power -= abs(exact) < Fraction(2) ** power
    unit = Fraction(2) ** (max(power, info.minexp) - info.nmant)
    result = {"rn": round, "rz": math.trunc, "rd": math.floor, "ru": math.ceil}[mode](exact / unit) * unit
    if abs(result) <= float(info.max):
        return float(result)
    stays_finite = mode in ("rz", "rd" if exact > 0 else "ru")
    return (1 if exact > 0 else -1) * (float(info.max) if stays_finite else math.inf)


def operands(dtype, count, seed):
    rng = np.random.default_rng(seed)
    x = draw(rng, dtype, count, -np.inf, np.inf)
    x[-count // 8 :] = rng.integers(1, 9, count // 8)  # so that some results are exact
    return x


def square_root(x):
    """Exact, or strictly between the same two floats as the true root."""
    root = math.isqrt(int(x * 4**1200))
    return Fraction(2 * root + (root * root != x * 4**1200), 2**1201)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "name, arity, exact",
    [
        ("add", 2, operator.add),
        ("sub", 2, operator.sub),
        ("mul", 2, operator.mul),
        ("div", 2, operator.truediv),
        ("rcp", 1, lambda x: 1 / x),
        ("sqrt", 1, square_root),
        ("fma", 3, lambda a, b, c: a * b + c),
    ],
)
def test_directed_arithmetic(backend, name, arity, exact, dtype):
    arrays = [operands(dtype, 128, seed) for seed in range(arity)]
    arrays = [np.abs(arrays[0])] if name == "sqrt" else arrays
    truths = [exact(*(Fraction(float(x)) for x in row)) for row in zip(*arrays)]
    for mode, got in run_modes(name, dtype, *arrays).items():
        assert got.tolist() == [rounded(truth, dtype, mode) for truth in truths], mode


def test_directed_sums_at_the_edges(backend):
    a = np.resize(np.array([1, 0, np.inf, np.inf], np.float32), 128)
    b = np.resize(np.array([-1, 0, 1, -np.inf], np.float32), 128)
    for mode, got in run_modes("add", np.float32, a, b).items():
        assert str(got[:4].tolist()) == str([-0.0 if mode == "rd" else 0.0, 0.0, math.inf, math.nan])


@pytest.mark.parametrize(
    "source, target", [("double", "float"), *itertools.product(list(TYPES)[2:], list(TYPES)[:2])]
)
def test_conversions_to_floats(backend, source, target):
    if source == "double":
        x = operands(np.float64, 64, 0)
    else:
        limits = np.iinfo(TYPES[source])
        x = np.random.default_rng(0).integers(limits.min, limits.max, 64, TYPES[source])
        x[:4] = limits.min, limits.max, 0, 3
    for mode, got in run_modes(f"{source}2{target}", TYPES[target], x).items():
        assert got.tolist() == [rounded(Fraction(v), TYPES[target], mode) for v in x.tolist()], mode


@pytest.mark.parametrize("source, target", list(itertools.product(list(TYPES)[:2], list(TYPES)[2:])))
def test_conversions_to_integers(backend, source, target):
    x = np.array(
        [0.5, 1.5, 2.5, -0.5, -1.5, 2.7, -2.7, 3e9, -3e9, 1e19, 1e30, -1e30, 0, 1, -1, 7.2], TYPES[source]
    )
    limits = np.iinfo(TYPES[target])
    for mode, got in run_modes(f"{source}2{target}", TYPES[target], x).items():
        whole = {"rn": round, "rz": math.trunc, "rd": math.floor, "ru": math.ceil}[mode]
        assert got.tolist() == [min(max(whole(v), limits.min), limits.max) for v in x.tolist()], mode


def round_away(x):
    return math.copysign(math.floor(abs(Fraction(x)) + Fraction(1, 2)), x)


@pytest.mark.parametrize("dtype", FLOATS)
def test_exact_operations_on_floats(backend, dtype):
    x, y = operands(dtype, 64, 1), operands(dtype, 64, 2)
    x[:6] = 0.5, -1.5, 2.5, np.nextafter(dtype(0.5), dtype(0)), np.finfo(dtype).smallest_subnormal, 7
    y[5] = 2
    powers = np.arange(-160, 160, 5, dtype=np.int32)
    with np.errstate(over="ignore"):
        cases = [
            (apply(libdevice.fmod, x, y), np.fmod(x, y)),
            (apply(libdevice.remainder, x, y), list(map(math.remainder, x, y))),
            (apply(libdevice.nextafter, x, y), np.nextafter(x, y)),
            (apply(libdevice.copysign, x, y), np.copysign(x, y)),
            (apply(libdevice.fdim, x, y), np.maximum(x - y, 0)),
            (apply(libdevice.ldexp, x, powers, dtype=dtype), np.ldexp(x, powers)),
            (apply(libdevice.round, x), list(map(round_away, x.tolist()))),
            (apply(libdevice.rint, x), np.rint(x)),
            (apply(libdevice.ilogb, x, dtype=np.int32), np.frexp(x)[1] - 1),
        ]
    for got, expected in cases:
        np.testing.assert_array_equal(got, expected)


def test_classes_of_floats(backend):
    @triton.jit
    def classify(x):
        kind = tl.where(libdevice.isnan(x), 1, 0) + tl.where(libdevice.isinf(x), 2, 0)
        return kind + tl.where(libdevice.finitef(x), 4, 0) + 8 * libdevice.signbit(x)

    x = np.array([np.nan, np.inf, -np.inf, -0.0, 1e-44, 7], np.float32)
    assert apply(classify, x, dtype=np.int32).tolist() == [1, 2, 10, 12, 4, 4]
    assert apply(libdevice.saturatef, x).tolist() == [0, 1, 0, 0, x[4], 1]
    assert apply(libdevice.logb, x)[1:].tolist() == [np.inf, np.inf, -np.inf, -147, 2]


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_bits(backend, dtype):
    limits = np.iinfo(dtype)
    x, y = np.random.default_rng(0).integers(limits.min, limits.max, (2, 64), dtype)
    x[:3] = 0, limits.min, 48
    digits = [format(v % 2**limits.bits, f"0{limits.bits}b") for v in x.tolist()]
    pairs = list(zip(x.tolist(), y.tolist()))
    assert apply(libdevice.clz, x, dtype=np.int32).tolist() == [(d + "1").index("1") for d in digits]
    assert apply(libdevice.popc, x, dtype=np.int32).tolist() == [d.count("1") for d in digits]
    assert apply(libdevice.ffs, x, dtype=np.int32).tolist() == [d[::-1].find("1") + 1 for d in digits]
    assert [v % 2**limits.bits for v in apply(libdevice.brev, x).tolist()] == [
        int(d[::-1], 2) for d in digits
    ]
    assert apply(libdevice.mulhi, x, y).tolist() == [a * b >> limits.bits for a, b in pairs]
    assert apply(libdevice.hadd, x, y).tolist() == [(a + b) >> 1 for a, b in pairs]
    assert apply(libdevice.rhadd, x, y).tolist() == [(a + b + 1) >> 1 for a, b in pairs]


def test_words(backend):
    @triton.jit
    def swap_words(x):
        return libdevice.hiloint2double(libdevice.double2loint(x), libdevice.double2hiint(x))

    def word(value):
        return np.array([value], np.int32)

    x = np.array([math.pi, -1e-300])
    assert apply(swap_words, x).tobytes() == x.view(np.int32)[[1, 0, 3, 2]].tobytes()
    assert apply(libdevice.byte_perm, word(0x33221100), word(0x77665544), word(0x1B74)) == 0x11337744
    assert apply(libdevice.mul24, word(0x55FFFFFF), word(1000)) == -1000
    assert apply(libdevice.sad, word(-5), word(7), word(100)) == 112
