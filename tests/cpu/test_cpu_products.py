"""Products whose steps wait for each other, or whose operands an earlier program has packed."""

import numpy as np
import pytest
import triton
import triton.language as tl


def whole_numbers(*shape, seed=0):
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(np.float32)


@triton.jit
def listed_tiles(c, a, b, tiles, scales, n, k, T: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Each program is told its column of tiles, its width, and a factor for the right operand."""
    program = tl.program_id(0)
    rows, inner = program * 16 + tl.arange(0, 16), tl.arange(0, BK)
    cols = tl.load(tiles + 2 * program) * BN + tl.arange(0, BN)
    total = tl.zeros((16, BN), tl.float32)
    for start in range(0, k, BK):
        at = start + inner
        left = tl.load(a + rows[:, None] * k + at[None, :], mask=at[None, :] < k, other=0)
        right = tl.load(b + at[:, None] * n + cols[None, :], mask=at[:, None] < k, other=0)
        total = tl.dot(left.to(T), (right * tl.load(scales + program)).to(T), total)
    places = tl.arange(0, BN)[None, :]
    tl.store(c + rows[:, None] * BN + places, total, mask=places < tl.load(tiles + 2 * program + 1))


@pytest.mark.parametrize("dtype, width, depth", [(tl.float32, 128, 16), (tl.bfloat16, 64, 32)])
def test_kept_operands_are_those_that_were_asked_for(vectors, monkeypatch, dtype, width, depth):
    random, count = np.random.default_rng(0), 60
    for threads, k in [(1, 5), (1, 330), (2, 330), (1, 1530), (1, 4500)]:  # the longer overrun the slots
        monkeypatch.setenv("TILEC_THREADS", str(threads))
        a, b = whole_numbers(count, 16, k, seed=threads), whole_numbers(k, 3, width, seed=threads + 2)
        columns = random.integers(0, 3, count // 3).repeat(3)
        widths, scales = random.choice([width, width, 9], count), random.choice([1, 1, 1, 2], count)
        c, tiles = np.full((count, 16, width), 7, np.float32), np.stack([columns, widths], 1).astype(np.int32)
        listed_tiles[(count,)](c, a, b, tiles, scales.astype(np.float32), 3 * width, k, dtype, width, depth)
        expected = a @ b[:, columns].transpose(1, 0, 2) * scales[:, None, None]
        np.testing.assert_array_equal(c, np.where(np.arange(width) < widths[:, None, None], expected, 7))


@triton.jit
def repeated(c, a, b, steps, CHANGES: tl.constexpr, WATCHES: tl.constexpr):
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    total, watched = tl.zeros((16, 16), tl.float32), tl.zeros((16, 16), tl.float32)
    for step in range(steps):
        total = tl.dot(tl.load(a + at + step % 2 * 256), tl.load(b + at + step % 2 * 256), total)
        if WATCHES:
            watched += total
        if CHANGES:
            tl.store(a + at, tl.load(a + at) + 1)
            tl.store(b + at, tl.load(b + at) - 1)
    tl.store(c + at, total + watched)


@pytest.mark.parametrize("changes, watches", [(False, False), (True, False), (False, True)])
def test_steps_wait_only_when_nothing_can_tell(vectors, changes, watches):
    for steps in (0, 1, 16, 19):
        (a, b), c = whole_numbers(2, 2, 16, 16, seed=steps), np.ones((16, 16), np.float32)
        left, right, total, watched = a.copy(), b.copy(), 0, 0
        for step in range(steps):
            total = total + left[step % 2] @ right[step % 2]
            watched = watched + total * watches
            left[0] += changes
            right[0] -= changes
        repeated[(1,)](c, a.copy(), b.copy(), steps, changes, watches)
        np.testing.assert_array_equal(c, np.broadcast_to(total + watched, c.shape))


def test_padding_of_the_inner_axis_counts_unless_both_operands_are_zero(vectors):
    @triton.jit
    def padded(c, a, b, left_depth, right_depth, other):
        i, j = tl.arange(0, 32)[:, None], tl.arange(0, 32)[None, :]
        left = tl.load(a + i * 32 + j, mask=j < left_depth, other=other)
        tl.store(c + i * 32 + j, tl.dot(left, tl.load(b + i * 32 + j, mask=i < right_depth, other=other)))

    (a, b), c, i = whole_numbers(2, 32, 32), np.zeros((32, 32), np.float32), np.arange(32)
    b[20, 3] = np.inf
    for left, right, other in [(5, 3, 0.0), (5, 27, 0.0), (5, 3, 2.0), (0, 0, 0.0)]:
        padded[(1,)](c, a, b, left, right, other)
        with np.errstate(invalid="ignore"):
            expected = np.where(i < left, a, other) @ np.where(i[:, None] < right, b, other)
        np.testing.assert_array_equal(c, expected)
