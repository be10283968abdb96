"""TILEC_CHECK=1: each kind of fault is reported where it is, and its nearest sound neighbour is not."""

import inspect
import mmap

import numpy as np
import pytest
import triton
import triton.language as tl

import tilec


@pytest.fixture(autouse=True)
def checking(monkeypatch):
    monkeypatch.setenv("TILEC_CHECK", "1")


def fault(kernel, grid, *arguments):
    with pytest.raises(tilec.KernelError) as caught:
        kernel[grid](*arguments)
    return str(caught.value)


def line_of(kernel, text):
    lines, first = inspect.getsourcelines(kernel.fn)
    return first + next(i for i, line in enumerate(lines) if text in line)


def ints(*values):
    return np.array(values, np.int32)


@triton.jit
def copy(source, target, n, shift):
    i = tl.program_id(0) * 32 + tl.arange(0, 32)
    x = tl.load(source + i + shift, i < n)
    tl.store(target + i, x, i < n)


def test_mask_that_is_one_too_long(backend):
    source, whole = np.arange(101, dtype=np.float32), np.zeros(128, np.float32)
    message = fault(copy, (4,), source, whole[:100], 101, 0)
    assert f"test_checker.py:{line_of(copy, 'tl.store')}:5: " in message
    assert "program (3, 0, 0), lane (4), writes element 100 of 'target', which has 100 elements" in message
    assert "tl.store(target + i, x, i < n)\n    ^" in message

    copy[(4,)](source, whole[:100], 100, 1)
    assert whole.tolist() == [*range(1, 101), *[0] * 28]


def test_bad_access_is_not_made(backend):
    source, target = np.ones(32, np.float32), np.zeros(32, np.float32)
    assert "lane (0), reads element -1 of 'source'" in fault(copy, (1,), source, target, 32, -1)
    assert "reads element 1073741824 of 'source'" in fault(copy, (1,), source, target, 32, 1 << 30)


def test_pointers_carried_round_a_loop(backend):
    @triton.jit
    def total(x, out, rows, stride):
        pointers = x + tl.arange(0, 2)[:, None] * stride + tl.arange(0, 8)[None, :]
        for _ in range(0, rows, 2):
            tl.atomic_add(out, tl.sum(tl.load(pointers)))
            pointers += 2 * stride

    x, out = np.ones((6, 8), np.int32), ints(0)
    total[(1,)](x, out, 6, 8)
    assert out[0] == 48
    assert "lane (1, 0), reads element 40 of 'x', which has 40" in fault(total, (1,), x[:5], out, 6, 8)
    assert "program (0, 0, 0) updates element 0 of 'out', which has 0" in fault(total, (1,), x, out[:0], 6, 8)


def test_lane_of_a_large_tile(backend):
    @triton.jit
    def kernel(x, rows, out, n):
        i, j = tl.load(rows + tl.arange(0, 32)), tl.arange(0, 64)
        tile = tl.load(x + (j[:, None] + i[None, :] * 64).T, j[None, :] < n)
        tl.store(out + j, tl.sum(tile, 0))

    x, rows, out = np.ones(40 * 64 + 50, np.int32), np.arange(32, dtype=np.int32), np.zeros(64, np.int32)
    rows[[21, 29]] = 40
    kernel[(1,)](x, rows, out, 50)
    assert out.tolist() == [32] * 50 + [0] * 14
    assert "lane (21, 50), reads element 2610 of 'x', which has 2610" in fault(kernel, (1,), x, rows, out, 52)


def test_gathers_blocks_and_chosen_pointers(backend):
    @triton.jit
    def kernel(a, b, indices, out, n):
        i = tl.load(indices + tl.arange(0, 4))
        x = tl.load(tl.where(i % 2 == 0, a + i, b + i))
        tl.store(tl.make_block_ptr(out, [n], [1], [0], [4], [0]), x, boundary_check=[0])

    a, b, out = ints(1, 2, 3), ints(*range(10, 20)), ints(0, 0, 0)
    kernel[(1,)](a, b, ints(2, 9, 0, 1), out, 3)
    assert out.tolist() == [3, 19, 1]
    assert "lane (1), reads element" in fault(kernel, (1,), a, b, ints(2, 1001, 0, 1), out, 3)
    assert "writes element 3 of 'out'" in fault(kernel, (1,), a, b, ints(2, 9, 0, 1), out, 4)


def test_overflow_that_reaches_an_address(backend):
    @triton.jit
    def row(x, out, index, stride):
        tl.store(out, tl.load(x + index * stride))

    @triton.jit
    def hashed(x, out, index, stride):
        tl.store(out, tl.load(x + ((index * stride) & 3) + (index + 2147483647 - 2147483647 - index)))

    x, out = ints(5, 6, 7, 8), ints(0)
    message = fault(row, (1,), x, out, 1 << 16, 1 << 16)  # wraps to 0, which is in bounds
    assert "reads element 0 of 'x', which has 4 elements: the offset 4294967296 overflowed int32" in message
    hashed[(1,)](x, out, 65537, 65539)
    assert out[0] == 8


def test_hints_and_assumptions(backend):
    @triton.jit
    def kernel(out, start, period, group, least):
        tl.assume(least > 0)
        i = tl.multiple_of(start, 16) + tl.arange(0, 16)
        j = tl.max_contiguous(tl.multiple_of(i % period, 8), 8)
        tl.store(out + tl.arange(0, 16), j + tl.max_constancy(i // group, 4))

    out = np.zeros(16, np.int32)
    kernel[(1,)](out, 32, 24, 4, 1)
    assert out.tolist() == [i % 24 + i // 4 for i in range(32, 48)]
    assert "finds this assumption false" in fault(kernel, (1,), out, 32, 24, 4, 0)
    assert "holds 8, so the hint multiple_of(..., 16) is false" in fault(kernel, (1,), out, 8, 24, 4, 1)
    assert "lane (0), holds 12, so the hint multiple_of(..., 8)" in fault(kernel, (1,), out, 32, 20, 4, 1)
    assert "lane (12), holds 0 after 11, so the hint max_contiguous" in fault(kernel, (1,), out, 0, 12, 4, 1)
    assert "lane (6), holds 1 after 0, so the hint max_constancy" in fault(kernel, (1,), out, 0, 24, 6, 1)


def test_division_by_zero_only_where_it_matters(backend):
    @triton.jit
    def kernel(divisors, out, n, GUARDED: tl.constexpr):
        i = tl.arange(0, 8)
        d = tl.load(divisors + i, i < n)
        total = tl.zeros([8], tl.int32)
        for k in range(n):
            if k % 2 == 0:
                share = 12 // d
                total += tl.where(d != 0, share, -1) if GUARDED else share
        tl.store(out + i, total, i < n)

    out = ints(0, 0, 0)
    kernel[(1,)](ints(1, 2, 3), out, 3, False)
    assert out.tolist() == [24, 12, 8]
    kernel[(1,)](ints(1, 0, 3), out, 3, True)
    assert out.tolist() == [24, -2, 8]
    expected = f"lane (1), uses the result of an integer division by zero on line {line_of(kernel, '12 //')}"
    assert expected in fault(kernel, (1,), ints(1, 0, 3), out, 3, False)


@pytest.mark.backends("interp")
def test_padding_that_wins(backend):
    @triton.jit
    def row_max(x, out, n, OTHER: tl.constexpr):
        best = tl.full([4], float("-inf"), tl.float32)
        for start in range(0, n, 4):
            i = start + tl.arange(0, 4)
            best = tl.maximum(best, tl.load(x + i, i < n, OTHER).to(tl.float32))
        tl.atomic_max(out, tl.max(best, 0))

    negative, out = -np.arange(1, 7, dtype=np.float16), np.array([-np.inf], np.float32)
    row_max[(1,)](negative, out, 6, float("-inf"))
    assert out[0] == -1
    row_max[(1,)](negative, out, 6, 0.0)  # asked for
    row_max[(1,)](-negative, out, 6, None)  # the padding loses
    assert out[0] == 6
    message = fault(row_max, (1,), negative, out, 6, None)
    assert f"won by the zero in a masked lane of the load on line {line_of(row_max, 'tl.load')}" in message


@pytest.mark.backends("interp")
def test_races(backend):
    @triton.jit
    def kernel(x, reads, writes, value):
        program = tl.program_id(0)
        seen = tl.load(x + program * reads + tl.arange(0, 2))
        tl.store(x + program * writes + tl.arange(0, 2), seen * 0 + value + program)

    kernel[(2,)](ints(0, 0, 0, 0), 2, 2, 1)
    message = fault(kernel, (2,), ints(0, 0, 0, 0), 2, 1, 1)
    assert (
        "program (1, 0, 0), lane (0), writes element 1 of 'x', which program (0, 0, 0) writes on line"
        in message
    )
    message = fault(kernel, (2,), ints(0, 0, 0, 0), 1, 2, 1)
    assert (
        f"reads element 1 of 'x', which program (0, 0, 0) writes on line {line_of(kernel, 'tl.store')}"
        in message
    )


@pytest.mark.backends("interp")
def test_locks_and_equal_writes_are_no_race(backend):
    @triton.jit
    def kernel(lock, total, flag):
        tl.store(flag, 1)
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
        tl.store(total, tl.load(total) + 1)
        tl.atomic_xchg(lock, 0)

    total = ints(0)
    kernel[(5,)](ints(0), total, ints(0))
    assert total[0] == 5


@pytest.mark.backends("interp")
def test_warns_of_a_tensor_beyond_int32_without_the_checker(backend, monkeypatch, recwarn):
    @triton.jit
    def kernel(narrow, wide):
        tl.store(narrow + tl.program_id(0), tl.load(wide + tl.program_id(0).to(tl.int64) * 4))

    monkeypatch.delenv("TILEC_CHECK")
    huge = np.frombuffer(mmap.mmap(-1, 2**31 + 1), np.int8)
    kernel[(1,)](huge[1:], huge)
    assert not recwarn
    for _ in range(2):
        kernel[(1,)](huge, huge)
    assert len(recwarn) == 1 and "'narrow' has more than 2^31 elements" in str(recwarn[0].message)
