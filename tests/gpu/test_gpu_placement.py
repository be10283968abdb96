"""What the choice of layouts and barriers makes of common kernels: wide accesses, and no needless work."""

import re

import numpy as np
import pytest
import triton
import triton.language as tl

pytestmark = pytest.mark.backends("sim", "cuda")


def ops(compiled, name):
    return len(re.findall(rf"(?m)^ *(?:%.* = )?{name}\b", compiled.asm["layout_ir"]))


def accesses(compiled):
    """The kinds of global access in the PTX, each as its direction and its bytes."""
    found = re.findall(r"(ld|st|red|atom)\S*\.global\S*?(?:\.v(\d))?\.[a-z]+(\d+) ", compiled.asm["ptx"])
    return {(kind, int(count or 1) * int(bits) // 8) for kind, count, bits in found}


@triton.jit
def copy(out, x, n):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + at, tl.load(x + at, mask=at < n), mask=at < n)


@pytest.mark.parametrize(
    ("source", "target", "start", "n", "read", "written"),
    [
        ("f2", "f2", 0, 2000, 16, 16),
        ("f2", "f4", 0, 2000, 8, 16),
        ("f8", "f4", 0, 2000, 16, 8),
        ("f4", "f4", 1, 2000, 4, 16),
    ],
)
def test_accesses_are_as_wide_as_is_safe_with_no_conversion(backend, source, target, start, n, read, written):
    x, out = np.arange(2048, dtype=source)[start:], np.full(2048, -1, target)
    compiled = copy[(2,)](out, x, n)
    np.testing.assert_array_equal(out, np.concatenate([x[:n], np.full(2048 - n, -1)]))
    assert accesses(compiled) == {("ld", read), ("st", written)}
    assert ops(compiled, "convert") == ops(compiled, "barrier") == 0


@pytest.mark.parametrize("dtype", ["?", "i1", "f2", "f4", "f8"])
@pytest.mark.parametrize("n", [1, 1023, 1027, 2047])
def test_only_a_thread_on_the_masks_edge_moves_single_elements(backend, dtype, n):
    x, out = (np.arange(n) % 7).astype(dtype), np.ones(2048, dtype)
    compiled = copy[(2,)](out, x, n)
    np.testing.assert_array_equal(out, np.concatenate([x, np.ones(2048 - n, dtype)]))
    widths = {x.itemsize, min(8 * x.itemsize, 16)}
    assert accesses(compiled) == {(kind, width) for kind in ("ld", "st") for width in widths}


def test_indices_and_broadcast_loads_are_recomputed_not_converted(backend):
    @triton.jit
    def kernel(out, sums, table, picks, scales):
        rows, cols = tl.arange(0, 32), tl.arange(0, 256)
        tile = tl.load(table + tl.load(picks + rows)[:, None] * 256 + cols) * tl.load(scales + cols)[None, :]
        tl.store(out + rows[:, None] * 256 + cols, tile - tl.max(tile, 1)[:, None])
        tl.store(sums + rows, tl.sum(tile, 1))

    table, scales = np.arange(8192, dtype=np.int32).reshape(32, 256) % 91, np.arange(256, dtype=np.int32)
    picks, out, sums = np.arange(32) * 5 % 32, np.zeros_like(table), np.zeros(32, np.int32)
    compiled = kernel[(1,)](out, sums, table, picks, scales)
    want = table[picks] * scales
    np.testing.assert_array_equal(out, want - want.max(1, keepdims=True))
    np.testing.assert_array_equal(sums, want.sum(1))
    assert ops(compiled, "convert") == compiled.metadata.shared == 0


@triton.jit
def shift_blocks(out, x, n, IN_PLACE: tl.constexpr, SHIFT: tl.constexpr):
    source = out if IN_PLACE else x
    for start in range(0, n, 512):
        at = start + tl.arange(0, 512)
        tl.store(out + at, tl.load(source + SHIFT + at) + 1)


@pytest.mark.parametrize(
    ("in_place", "shift", "has_barriers"),
    [(False, 1, False), (True, 0, False), (True, 512, False), (True, 1, True)],
)
def test_barriers_go_only_where_two_threads_may_share_an_address(backend, in_place, shift, has_barriers):
    x = np.arange(2048, dtype=np.int32)
    out, want = x if in_place else np.zeros_like(x), x[shift : shift + 1024] + 1
    compiled = shift_blocks[(1,)](out, x, 1024, in_place, shift)
    np.testing.assert_array_equal(out[:1024], want)
    assert (ops(compiled, "barrier") > 0) == has_barriers


def test_scratch_memory_is_reused_once_it_is_dead(backend):
    @triton.jit
    def kernel(out, x):
        at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
        for i in tl.static_range(3):
            tl.store(out + i * 4096 + at, tl.load(x + i * 4096 + at).T)

    x = np.arange(3 * 4096, dtype=np.float32).reshape(3, 64, 64)
    out = np.zeros_like(x)
    assert kernel[(1,)](out, x).metadata.shared == x[0].nbytes
    np.testing.assert_array_equal(out, x.transpose(0, 2, 1))


def test_float_atomics_go_several_at_a_time(backend):
    @triton.jit
    def kernel(total, x):
        tl.atomic_add(total + tl.arange(0, 1024), tl.load(x + tl.arange(0, 1024)))

    x, total = np.arange(1024, dtype=np.float32), np.zeros(1024, np.float32)
    assert accesses(kernel[(3,)](total, x)) == {("ld", 16), ("red", 16)}
    np.testing.assert_array_equal(total, 3 * x)
