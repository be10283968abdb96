"""What a kernel may name and pass around: tuples, aggregates, functions and Python's own objects."""

import enum
import math
from typing import NamedTuple

import numpy as np
import triton
import triton.language as tl
from triton.language.extra.libdevice import tanh as renamed

SCALE = tl.constexpr(3)
PLAIN_OFFSET = 4


class Mode(enum.Enum):
    ADD = 1
    MULTIPLY = 2


class View(NamedTuple):
    pointer: object
    stride: int = 1


@triton.constexpr_function
def lanes_for(dtype):
    return {16: 8, 32: 4}[dtype.primitive_bitwidth]


@tl.core._aggregate
class Counter:
    total: tl.tensor
    STEP: tl.constexpr

    @triton.constexpr_function
    def __init__(self, total, STEP):
        self.total = total
        self.STEP = tl.constexpr(STEP)

    @triton.jit
    def advanced(self):
        return Counter(self.total + self.STEP, self.STEP)


def test_globals_enums_and_constexpr_functions(backend):
    @triton.jit
    def kernel(out, MODE: tl.constexpr, bias=PLAIN_OFFSET):
        i = tl.arange(0, lanes_for(out.dtype.element_ty))
        x = i + SCALE if MODE == Mode.ADD else i * SCALE.value
        tl.store(out + i, x + PLAIN_OFFSET + bias + math.floor(math.pi) + renamed(0.0) + MODE.value.value)

    for mode, expected in [(Mode.ADD, [15, 16, 17, 18]), (Mode.MULTIPLY, [13, 16, 19, 22])]:
        out = np.zeros(4, np.float32)
        kernel[(1,)](out, mode)
        assert out.tolist() == expected


def test_tuples_and_functions_as_values(backend):
    @triton.jit
    def weighted(first, *rest, weight=10):
        return first * weight + len(rest)

    @triton.jit
    def kernel(views, function: tl.constexpr):
        source, target = views
        copy = View(target.pointer)
        head, *tail = [tl.load(source.pointer + i * source.stride) for i in tl.static_range(3)]
        tl.store(copy.pointer + copy.stride, function(head, *tail) + function(*tail, weight=100))

    out = np.zeros(2, np.int32)
    kernel[(1,)]((View(np.arange(1, 8, dtype=np.int32), 3), View(out)), weighted)
    assert out.tolist() == [0, 12 + 401]


def test_an_aggregate_is_carried_round_a_loop(backend):
    @triton.jit
    def kernel(out, n):
        counter = Counter(tl.arange(0, 4), 5)
        for i in range(n):
            if i != 1:
                counter = counter.advanced()
        tl.static_assert(counter.STEP == 5 and isinstance(counter, Counter))
        tl.store(out + tl.arange(0, 4), counter.total)

    out = np.zeros(4, np.int32)
    kernel[(1,)](out, 4)
    assert out.tolist() == [15, 16, 17, 18]


def test_recursion_that_ends_at_compile_time(backend):
    @triton.jit
    def power(x, N: tl.constexpr):
        if N == 0:
            return 1
        return x * power(x, N - 1)

    @triton.jit
    def kernel(out, x):
        tl.store(out, power(x, 5))

    out = np.zeros(1, np.int32)
    kernel[(1,)](out, 3)
    assert out[0] == 243


def test_old_spellings(backend):
    @triton.jit
    def kernel(x, out, **meta):
        tl.static_assert(triton.__version__.startswith("3.6"))
        SIDE = meta["SIDE"]
        cells = tl.arange(0, SIDE)[:, None] * SIDE + tl.arange(0, SIDE)[None, :]
        tile = tl.load(x + cells)
        product = tl.dot(tile, tile, trans_b=True, allow_tf32=False)
        tl.store(out + cells, product + tl.math.tanh(0.0) + tl.libdevice.log1p(0.0))

    x, out = np.arange(256, dtype=np.float32).reshape(16, 16) % 5, np.zeros((16, 16), np.float32)
    kernel[(1,)](x, out, SIDE=16)
    np.testing.assert_array_equal(out, x @ x.T)
    assert not hasattr(tl, "_experimental_descriptor_load")


def test_map_elementwise_in_pairs(backend):
    @triton.jit
    def swap_and_add(a0, a1, b0, b1):
        if a0 > 3:
            return a1, a0, b0, b1
        return a0 + b0, a1 + b1, a0, a1

    @triton.jit
    def kernel(out):
        i = tl.arange(0, 8)
        first, second = tl.map_elementwise(swap_and_add, i, 100, pack=2)
        tl.store(out + tl.arange(0, 16), tl.cat(first, second))

    out = np.zeros(16, np.int32)
    kernel[(1,)](out)
    assert out.tolist() == [100, 101, 102, 103, 5, 4, 7, 6, 0, 1, 2, 3, 100, 100, 100, 100]


@triton.constexpr_function
def last_extent(tile):
    return tile.shape[-1]


@tl.core.extern
def cube_root(x, _semantic=None):
    symbols = {(tl.float32,): ("__nv_cbrtf", tl.float32), (tl.float64,): ("__nv_cbrt", tl.float64)}
    return tl.core.extern_elementwise("", "", [x], symbols, is_pure=True, _semantic=_semantic)


def test_python_functions_that_take_tensors(backend):
    @triton.jit
    def kernel(out):
        i = tl.arange(0, 4)
        tl.static_assert(i.dtype.int_signedness == tl.dtype.SIGNEDNESS.SIGNED)
        tl.store(out + tl.arange(0, last_extent(i)), cube_root(i * i * i * 1.0))

    out = np.zeros(4, np.float32)
    kernel[(1,)](out)
    np.testing.assert_allclose(out, [0, 1, 2, 3], rtol=1e-6)


def test_wrapping_a_jit_function_does_not_change_its_arithmetic(backend):
    @triton.jit
    def halve_seven():
        seven = -7
        return seven // 2

    wrapped = tl.constexpr(halve_seven)

    @triton.jit
    def kernel(out):
        tl.store(out, wrapped())

    out = np.zeros(1, np.int32)
    kernel[(1,)](out)
    assert out[0] == -3
