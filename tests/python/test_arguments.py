"""What a launch accepts as arguments, and what it says about the rest."""

import enum
import gc
import sys
import weakref
from dataclasses import dataclass
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    """Reading arguments comes before any back end, so the one that compiles soonest will do."""
    monkeypatch.setenv("TILEC_BACKEND", "interp")


@triton.jit
def put(out, value):
    tl.store(out, value)


@triton.jit
def copy(out, source, step=1, N: tl.constexpr = 4):
    tl.store(out + tl.arange(0, N), tl.load(source + step * tl.arange(0, N)))


class Lender:
    """Offers DLPack and nothing else."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class OldLender(Lender):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class Pointer:
    def __init__(self, array):
        self.array, self.dtype = array, array.dtype

    def data_ptr(self):
        return self.array.ctypes.data


@pytest.mark.parametrize("wrap", [np.asarray, Lender, OldLender, Pointer])
def test_tensors_of_any_library(wrap):
    source, out = np.arange(8, dtype=np.int16), np.zeros(4, np.float32)
    copy[(1,)](wrap(out), wrap(source[1:]), 2)
    assert out.tolist() == [1, 3, 5, 7]


@pytest.mark.parametrize(
    "dtype",
    [
        bool,
        np.uint8,
        np.int64,
        np.float16,
        ml_dtypes.bfloat16,
        ml_dtypes.float8_e4m3fn,
        ml_dtypes.float8_e5m2,
    ],
)
def test_element_types(dtype):
    source, out = np.array([0, 1, 2, 3]).astype(dtype), np.zeros(4, np.float32)
    copy[(1,)](out, source)
    assert out.tolist() == source.astype(np.float32).tolist()


def test_negative_strides():
    out = np.zeros(4, np.int64)
    copy[(1,)](out, np.arange(4)[::-1], -1)
    assert out.tolist() == [3, 2, 1, 0]


def test_reinterpret():
    out = np.zeros(4, np.uint32)
    copy[(1,)](out, triton.reinterpret(np.ones(4, np.float32), tl.uint32))
    assert out.tolist() == [0x3F800000] * 4


class Mode(enum.IntEnum):
    THIRD = 3


@pytest.mark.parametrize(
    "value", [True, -(2**31), 2**40, 2**63 + 5, 0.25, np.int8(-3), np.float32(1.5), np.True_, Mode.THIRD]
)
def test_scalars(value):
    out = np.zeros(1, np.uint64 if int(value) > 2**63 else np.float64)
    put[(1,)](out, value)
    assert out[0] == value


def test_annotations_fix_a_scalar_type():
    @triton.jit
    def kernel(out, wide: tl.int64, exact: "tl.float64"):
        tl.store(out, wide * 2**20)
        tl.store(out + 1, exact)

    out = np.zeros(2)
    kernel[(1,)](out, 2**20, 0.1)
    assert out.tolist() == [2**40, 0.1]


class Scaled(NamedTuple):
    source: object
    factor: object


def test_tuples_keep_their_shape_and_names():
    @triton.jit
    def kernel(out, first, rest):
        tl.store(out, tl.load(first.source) * first.factor + rest[0] + tl.load(rest[1][0]))

    out = np.zeros(1, np.int64)
    kernel[(1,)](out, Scaled(np.array([5]), 7), (100, [np.array([2000])]))
    assert out[0] == 2135


@dataclass
class Settings:
    gain: int


def test_objects_as_constants_follow_their_contents():
    @triton.jit
    def kernel(out, SETTINGS: tl.constexpr):
        tl.store(out, SETTINGS.gain)

    out, settings, seen = np.zeros(1, np.int32), Settings(0), []
    for settings.gain in (4, 9, 4):
        seen.append((kernel[(1,)](out, settings), int(out[0])))
    assert [value for _, value in seen] == [4, 9, 4]
    assert seen[0][0] is seen[2][0] is not seen[1][0]


def test_equal_constants_of_different_types_are_different_variants():
    @triton.jit
    def kernel(out, VALUE: tl.constexpr):
        tl.store(out, isinstance(VALUE, float))

    out = np.zeros(1, bool)
    for value in (1, 1.0, True, tl.constexpr(1.0)):
        kernel[(1,)](out, value)
        assert out[0] == isinstance(getattr(value, "value", value), float)


def test_types_and_functions_as_arguments():
    @triton.jit
    def twice(x):
        return 2 * x

    @triton.jit
    def kernel(out, function, kind: tl.constexpr):
        tl.store(out, function(tl.full((), 2.75, tl.float32).to(kind)))

    out = np.zeros(1, np.float32)
    kernel[(1,)](out, twice, tl.int32)
    assert out[0] == 4


def test_descriptor_made_on_the_host():
    @triton.jit
    def kernel(target, source):
        target.store([0, 0], source.load([2, 4]))

    source, out = np.arange(24, dtype=np.float32).reshape(3, 8), np.ones((2, 4), np.float32)
    kernel[(1,)](*(TensorDescriptor.from_tensor(array, [2, 4]) for array in (out, source)))
    assert out.tolist() == [[20, 21, 22, 23], [0, 0, 0, 0]]


def test_more_arguments_than_fit_on_the_stack():
    @triton.jit
    def kernel(out, numbers):
        for index in tl.static_range(len(numbers)):
            tl.store(out + index, numbers[index])

    out = np.zeros(100, np.int32)
    kernel[(1,)](out, tuple(range(100)))
    assert out.tolist() == list(range(100))


def test_grid_function_sees_arguments_and_defaults():
    seen, out = {}, np.zeros(4)
    copy[lambda named: seen.update(named) or [np.int64(1)]](out, source=out, num_warps=2)
    assert seen == {"out": out, "source": out, "step": 1, "N": 4}


def read_only(array):
    array.flags.writeable = False
    return array


ONE = np.zeros(4, np.float32)


@pytest.mark.parametrize(
    "grid, args, kwargs, message",
    [
        ((1,), (ONE,), {}, "'value' of put is missing"),
        ((1,), (ONE, 1, 2), {}, "put takes 2 arguments, but 3 were given"),
        ((1,), (ONE, 1), {"out": ONE}, "'out' of put was given twice"),
        ((1,), (ONE, {}), {}, "'value' of put is of <class 'dict'>"),
        ((1,), (ONE, "relu"), {}, "'value' of put is of <class 'str'>"),
        ((1,), (ONE, tl.int8), {}, "'value' of put is of .*dtype"),
        ((1,), ([0.0], 1), {}, "'out' of put is of <class 'list'>"),
        ((1,), (ONE, 2**64), {}, "'value' of put .* does not fit in 64 bits"),
        ((1,), (ONE.astype(np.complex64), 1), {}, "'out' has elements of type complex64"),
        ((1,), (ONE.astype(">f4"), 1), {}, "'out' of put is not in this machine's byte order"),
        ((1,), (np.zeros(4, "i1,f4")["f1"], 1), {}, "'out' of put has a stride"),
        ((1,), (read_only(ONE.copy()), 1), {}, "'out'.*read-only"),
        ((1,), (Lender(read_only(ONE.copy())), 1), {}, "'out'.*read-only"),
        ((1,), (ONE, 1), {"num_warps": 3}, "num_warps"),
        (1, (ONE, 1), {}, "needs a grid of one to three integers"),
        ((1.5,), (ONE, 1), {}, "needs a grid"),
        ((1, 1, 1, 1), (ONE, 1), {}, "needs a grid"),
        ((-1,), (ONE, 1), {}, "^the grid of put"),
    ],
)
def test_wrong_arguments_are_named(grid, args, kwargs, message):
    with pytest.raises(triton.ArgumentError, match=message):
        put[grid](*args, **kwargs)


def test_unknown_keyword():
    with pytest.raises(KeyError, match="num_wraps"):
        put[(1,)](ONE, 1, num_wraps=4)


def test_read_only_array_is_a_fine_input():
    out = np.zeros(4)
    copy[(1,)](out, read_only(np.arange(4.0)))
    assert out.tolist() == [0, 1, 2, 3]


def test_launches_keep_no_reference():
    @triton.jit
    def kernel(out, pair):
        tl.store(out, pair[1])

    out, grid = np.zeros(1), lambda named: (1,)
    before = sys.getrefcount(out), sys.getrefcount(grid)
    for _ in range(3):
        kernel[grid](out, (Lender(out), 2))
        with pytest.raises(triton.ArgumentError):
            kernel[grid](out, (out, object()))
    gc.collect()
    assert (sys.getrefcount(out), sys.getrefcount(grid)) == before
    alive = weakref.ref(kernel)
    kernel = None
    gc.collect()
    assert alive() is None
