"""Branches, loops and jumps give what the same code gives in Python."""

import numpy as np
import pytest
import triton
import triton.language as tl


@triton.jit
def tabulate(out, function: tl.constexpr):
    n = tl.program_id(0)
    tl.store(out + n, function(n))


@triton.jit
def early_returns(n):
    if n == 0:
        return 10
    if n % 2 == 1:
        if n > 6:
            return 20
        n += 100
    else:
        return 30
    return n


@triton.jit
def break_and_continue(n):
    total = 0
    for i in range(2 * n):
        if i % 3 == 0:
            continue
        if i > 10:
            break
        total += i
    return total


@triton.jit
def return_from_nested_loops(n):
    for i in range(1, n):
        for j in range(i):
            if i * j == n + 2:
                return i * 100 + j
            if j > 3:
                break
    return -1


@triton.jit
def while_with_jumps(n):
    steps = 0
    while True:
        if n <= 1:
            break
        steps += 1
        if n % 2 == 0:
            n //= 2
            continue
        if steps > 12:
            return -steps
        n = 3 * n + 1
    return steps


@triton.jit
def while_that_may_not_run(n):
    total = 0
    while n > 4:
        total += n
        n -= 3
    return total * 100 + n


@triton.jit
def jumps_in_an_unrolled_loop(n):
    total = 0
    for weight in (3, 5, 7, 11):
        if weight == n:
            continue
        if weight > n + 4:
            break
        if n == 9:
            return weight
        total += weight
    return total


@triton.jit
def variable_after_its_loop(n):
    i = -5
    for i in range(n, 0, -3):
        if i == 5:
            break
    return i


@triton.jit
def set_after_a_jump(n):
    total = 0
    for i in range(n):
        if True:
            if i == 2:
                continue
            square = i * i
        total += square
    return total


@triton.jit
def set_only_where_it_returns(n):
    total = 0
    for _ in range(2):
        square = n
    if n > 2:
        if n == 5:
            half = n // 2
            return half
        total += 1
    if True:
        if n == 7:
            return 70
        square = n * n
    return total + square


@triton.jit
def swaps_and_tuples(n):
    pair = (0, 1)
    a, b = 1, 2
    for _ in range(n):
        pair = (pair[1], pair[0] + pair[1])
        a, b = b, a
    return pair[0] * 10 + a


@triton.jit
def chained_and_conditional(n):
    inside = 1 if 2 < n <= 7 != n else 0
    return inside + (n if not n % 4 else 50) * 2


@pytest.mark.parametrize(
    "function",
    [
        early_returns,
        break_and_continue,
        return_from_nested_loops,
        while_with_jumps,
        while_that_may_not_run,
        jumps_in_an_unrolled_loop,
        variable_after_its_loop,
        set_after_a_jump,
        set_only_where_it_returns,
        swaps_and_tuples,
        chained_and_conditional,
    ],
    ids=lambda function: function.__name__,
)
def test_agrees_with_python(function, backend):
    out = np.zeros(14, np.int32)
    tabulate[(14,)](out, function)
    assert out.tolist() == [function.fn(n) for n in range(14)]


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_run_time_ranges(dtype, backend):
    @triton.jit
    def walk(bounds, out):
        row = tl.program_id(0)
        count, last = 0, tl.cast(0, tl.int64)
        for value in range(
            tl.load(bounds + 3 * row), tl.load(bounds + 3 * row + 1), tl.load(bounds + 3 * row + 2)
        ):
            count, last = count + 1, value.to(tl.int64)
        tl.store(out + 2 * row, count)
        tl.store(out + 2 * row + 1, last)

    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    bounds = [
        (2, 19, 5),
        (19, 2, -5),
        (6, 6, -2),
        (9, 1, 3),
        (high - 5, high, 4),
        (low, high, high),
        (high, low, low),
    ]
    out = np.zeros((len(bounds), 2), np.int64)
    walk[(len(bounds),)](np.array(bounds, dtype), out)
    assert out.tolist() == [[len(range(*each)), [0, *range(*each)][-1]] for each in bounds]


def test_an_unsigned_bound_counts_down_past_zero(backend):
    @triton.jit
    def count_down(start, out):
        for i in range(tl.load(start), -1, -1):
            tl.store(out + i, 1)

    out = np.zeros(5, np.int32)
    count_down[(1,)](np.array([3], np.uint32), out)
    assert out.tolist() == [1, 1, 1, 1, 0]


def test_tiles_through_jumps(backend):
    @triton.jit
    def first_large_row(x, rows, limit):
        for row in range(rows):
            values = tl.load(x + row * 64 + tl.arange(0, 64))
            if tl.sum(values) > limit:
                return values, row
        return tl.zeros([64], tl.int32), -1

    @triton.jit
    def kernel(x, out, rows):
        values, row = first_large_row(x, rows, tl.program_id(0) * 10000)
        tl.store(out + tl.program_id(0) * 64 + tl.arange(0, 64), values + row)

    x, out = np.arange(4 * 64, dtype=np.int32).reshape(4, 64), np.zeros((3, 64), np.int32)
    kernel[(3,)](x, out, 4)
    np.testing.assert_array_equal(out, [x[0], x[2] + 2, np.full(64, -1)])


def test_a_constant_that_a_loop_changes_becomes_a_tensor(backend):
    @triton.jit
    def kernel(out, n, START: tl.constexpr):
        for _ in range(n):
            START *= 2
        tl.store(out, START)

    out = np.zeros(1, np.int32)
    kernel[(1,)](out, 4, 3)
    assert out[0] == 48


def test_names_may_be_used_again(backend):
    @triton.jit
    def kernel(out, n):
        i = 0
        for i in range(n):
            i = i.to(tl.int64) * 2
            tl.store(out + i, 1)
        if n > 2:
            WIDTH: tl.constexpr = 2
            tl.store(out + 6 + tl.arange(0, WIDTH), 2)
        WIDTH: tl.constexpr = 1
        for j in range(1):
            for j in range(n):  # noqa: B007, B020
                pass
            tl.store(out + 8 + tl.arange(0, WIDTH), j)

    out = np.zeros(9, np.int32)
    kernel[(1,)](out, 3)
    assert out.tolist() == [1, 0, 1, 0, 1, 0, 2, 2, 2]


def test_what_is_not_reached_is_not_judged(backend):
    @triton.jit
    def kernel(out, FAST: tl.constexpr):
        if FAST:
            tl.store(out, 1)
            return
        with no_such_name as table:  # noqa: F821
            table[{1: 2}] = yield

    out = np.zeros(1, np.int32)
    kernel[(1,)](out, True)
    assert out[0] == 1
