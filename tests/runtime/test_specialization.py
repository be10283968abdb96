"""A variant is only ever given arguments that have the facts it was compiled for."""

import itertools

import numpy as np
import pytest
import triton
import triton.language as tl


@triton.jit
def gather_rows(out, x, stride, shift, n, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    row = tl.program_id(0)
    values = tl.load(x + row * stride + lanes, lanes < n, other=-1)
    tl.store(out + row * BLOCK + lanes, values + shift // 4)


def test_each_launch_gets_a_variant_that_suits_it(backend):
    memory = np.arange(200, dtype=np.int32)
    cases = [(0, 32, 16, 32), (1, 32, 16, 32), (0, 20, 16, 32), (0, 1, -7, 32), (0, 32, 7, 24), (0, 34, 1, 1)]
    for offset, stride, shift, n in cases * 2:
        out, x = np.zeros((3, 32), np.int32), memory[offset:]
        gather_rows[(3,)](out, x, stride, shift, n, 32)
        rows = x[np.arange(3)[:, None] * stride + np.arange(32)]
        np.testing.assert_array_equal(out, np.where(np.arange(32) < n, rows, -1) + int(shift / 4))


@triton.jit
def copy_in_steps(out, x, steps, BLOCK: tl.constexpr):
    for step in range(steps):
        at = step * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + at, tl.load(x + at) + 1)


@pytest.mark.backends("cpu", "interp", "sim")
def test_overlapping_arguments_keep_program_order(backend):
    for out_at, x_at in itertools.product([512, 0, 4, 64], [0, 8]):
        memory = np.arange(1024, dtype=np.int32)
        want = memory.copy()
        for at in range(0, 256, 64):
            want[out_at + at : out_at + at + 64] = want[x_at + at : x_at + at + 64] + 1
        copy_in_steps[(1,)](memory[out_at : out_at + 256], memory[x_at : x_at + 256], 4, 64)
        np.testing.assert_array_equal(memory, want)


@pytest.mark.backends("sim", "cuda")
def test_a_grid_too_tall_for_a_gpu_is_refused(backend):
    x = np.zeros(64, np.int32)
    with pytest.raises(Exception, match="65536 programs on axis 1"):
        copy_in_steps[(1, 65536)](x, x, 0, 64)


@pytest.mark.backends("cpu", "cuda")
def test_cooperative_programs_may_wait_for_later_ones(backend):
    @triton.jit
    def meet(arrived, seen):
        count = tl.atomic_add(arrived, 1) + 1
        while count < tl.num_programs(0):
            count = tl.atomic_add(arrived, 0)
        tl.store(seen + tl.program_id(0), count)

    seen = np.zeros(5, np.int32)
    meet[(5,)](np.zeros(1, np.int32), seen, launch_cooperative_grid=True)
    assert seen.tolist() == [5] * 5
