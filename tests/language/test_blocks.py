"""Block pointers, tensor descriptors, gathers and scaled dots."""

import numpy as np
import pytest
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


def test_a_block_pointer_advances_through_a_loop_and_a_branch(backend):
    @triton.jit
    def column_sums(x, out, rows, columns, skip):
        block = tl.make_block_ptr(x, (rows, columns), (columns, 1), (0, -1), (4, 8), (1, 0))
        if skip > 0:
            block = tl.advance(block, (skip, 0))
        total = tl.zeros([8], tl.float32)
        for _ in range(0, rows, 4):
            total += tl.sum(tl.load(block, boundary_check=(0, 1)), 0)
            block = block.advance((4, 0))
        target = tl.make_block_ptr(out, 6, 1, 0, 8, 0)
        tl.store(target, total.to(target.dtype.element_ty), boundary_check=0)

    x, out = np.arange(50, dtype=np.float32).reshape(10, 5), np.full(8, -1, np.float16)
    column_sums[(1,)](x, out, 10, 5, 3)
    assert out.tolist() == [0, *x[3:].sum(0), -1, -1]


@pytest.mark.parametrize("made_on_host", [False, True])
def test_a_descriptor_pads_stores_and_adds(made_on_host, backend):
    @triton.jit
    def kernel(x, out):
        if not isinstance(x, tl.tensor_descriptor):
            x = tl.make_tensor_descriptor(x, [5, 12], [12, 1], [8, 8], padding_option="nan")
        target = tl.make_tensor_descriptor(out, [7, 8], [8, 1], x.block_shape)
        target.store([0, 0], x.load([0, 8]))
        target.atomic_add([4, 0], tl.full([8, 8], x.shape[0], x.dtype))

    x, out = np.arange(60, dtype=np.float32).reshape(5, 12), np.zeros((8, 8), np.float32)
    if made_on_host and backend == "cuda":
        pytest.skip("the test's arrays are moved to the GPU one by one, and this one is inside a descriptor")
    kernel[(1,)](TensorDescriptor(x, [5, 12], [12, 1], [8, 8], "nan") if made_on_host else x, out)
    expected = np.pad(x[:, 8:], [(0, 3), (0, 4)], constant_values=np.nan)
    expected[4:] += 5
    expected[7] = 0
    np.testing.assert_array_equal(out, expected)


def test_a_descriptor_gathers_and_scatters_rows(backend):
    @triton.jit
    def kernel(x, rows, out):
        picked = tl.load(rows + tl.arange(0, 8))
        tile = tl.make_tensor_descriptor(x, [6, 12], [12, 1], [1, 8]).gather(picked, 8)
        tl.make_tensor_descriptor(out, [7, 8], [8, 1], [1, 8]).scatter(tile, 7 - tl.arange(0, 8), 0)

    x, out = np.arange(72, dtype=np.int32).reshape(6, 12), np.full((8, 8), -1, np.int32)
    rows = np.array([0, 5, 6, 2, 2, -1, 1, 3], np.int32)
    kernel[(1,)](x, rows, out)
    expected = np.pad(x[:, 8:], [(0, 1), (0, 4)])[rows][::-1].copy()
    expected[7] = -1
    np.testing.assert_array_equal(out, expected)


def test_dot_scaled_of_four_bit_and_eight_bit_floats(backend):
    @triton.jit
    def tile(pointer, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
        return pointer + tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]

    @triton.jit
    def kernel(a, a_scale, b, b_scale, out):
        left, right = tl.load(tile(a, 16, 32)), tl.load(tile(b, 64, 16))
        scales = tl.load(tile(a_scale, 16, 2)), tl.load(tile(b_scale, 16, 2))
        tl.store(tile(out, 16, 16), tl.dot_scaled(left, scales[0], "e2m1", right, scales[1], "e5m2"))

    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 256, (16, 32), np.uint8), rng.integers(56, 68, (64, 16), np.uint8)
    a_scale, b_scale = rng.integers(126, 129, (2, 16, 2), np.uint8)
    out = np.zeros((16, 16), np.float32)
    kernel[(1,)](a, a_scale, b, b_scale, out)
    sizes = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    left = np.concatenate([sizes, -sizes])[np.stack([a & 15, a >> 4], -1).reshape(16, 64)]
    right = (b.astype(np.uint16) << 8).view(np.float16)
    factors = [np.repeat(2.0 ** (scale - 127.0), 32, 1) for scale in (a_scale, b_scale)]
    np.testing.assert_array_equal(out, (left * factors[0]) @ (right * factors[1].T))


def test_a_gather_reads_the_tile_that_was_just_made(backend):
    @triton.jit
    def swap_pairs(x, out):
        pairs = tl.reshape(tl.load(x + tl.arange(0, 16)), (8, 2))
        tl.store(out + tl.arange(0, 16), tl.ravel(tl.flip(pairs)))

    x, out = np.arange(100, 116, dtype=np.float32), np.zeros(16, np.float32)
    swap_pairs[(1,)](x, out)
    np.testing.assert_array_equal(out, x.reshape(8, 2)[:, ::-1].ravel())


@pytest.mark.parametrize("first, count", [(0, 5), (7, 16), (21, 0), (30, 10)])
def test_ragged_descriptors_stay_within_a_batch(backend, first, count):
    from triton.tools.ragged_tma import atomic_add_ragged, create_ragged_descriptor, load_ragged, store_ragged

    @triton.jit
    def move(x, y, total, first, count):
        block = load_ragged(x, first, count, [0, 0])
        store_ragged(y, first, count, [0, 0], block * 2)
        atomic_add_ragged(y, first, count, [0, 0], block + 1)
        tl.store(total, tl.sum(block))

    x = np.arange(40 * 16, dtype=np.float32).reshape(40, 16)
    y, total, expected = np.zeros_like(x), np.zeros(1, np.float32), np.zeros_like(x)
    move[(1,)](*(create_ragged_descriptor(each, [16, 16]) for each in (x, y)), total, first, count)
    expected[first : first + count] = 3 * x[first : first + count] + 1
    np.testing.assert_array_equal(y, expected)
    assert total[0] == x[first : first + count].sum()
