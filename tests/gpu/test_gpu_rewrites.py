"""The optional rewrites of the GPU back end: each gives the right result, applies where it may, and only there."""

import re

import numpy as np
import pytest
import triton
import triton.language as tl

pytestmark = pytest.mark.backends("sim", "cuda")


def integers(shape, dtype):
    return np.random.default_rng(0).integers(-9, 9, shape).astype(dtype)


def count(pattern, compiled):
    return len(re.findall(pattern, compiled.asm["ptx"]))


@triton.jit
def column_totals(sums, tops, x, m, n, ROWS: tl.constexpr, COLS: tl.constexpr):
    rows, cols = tl.arange(0, ROWS), tl.program_id(0) * COLS + tl.arange(0, COLS)
    total, top = tl.full((COLS,), 7, x.dtype.element_ty), tl.full((), -99, x.dtype.element_ty)
    for start in range(0, m, ROWS):
        at = (start + rows)[:, None] * n + cols[None, :]
        tile = tl.load(x + at, mask=(start + rows)[:, None] < m, other=0)
        total += tl.sum(tile, 0)
        top = tl.maximum(top, tl.max(tile))
    tl.store(sums + cols, total)
    tl.store(tops + tl.program_id(0), top)


def run_column_totals(kernel, x, **meta):
    sums, tops = np.zeros(x.shape[1], x.dtype), np.zeros(x.shape[1] // 16, x.dtype)
    compiled = kernel[(len(tops),)](sums, tops, x, *x.shape, COLS=16, **meta)
    np.testing.assert_array_equal(sums, x.sum(0) + 7)
    np.testing.assert_array_equal(tops, x.reshape(len(x), -1, 16).max((0, 2)))
    return compiled


def test_a_long_loop_is_split_and_a_short_one_is_not(backend):
    for m, kernels in [(5000, 2), (100, 1), (9001, 2), (1, 1)]:
        x = integers((m, 32), np.int32)
        x[m // 2, 3] = 50
        assert count(r"\.entry", run_column_totals(column_totals, x, ROWS=64)) == kernels


def test_float_sums_are_split_only_under_autotune(backend, monkeypatch):
    x = integers((5000, 32), np.float32)
    tuned = triton.autotune([triton.Config({"ROWS": rows}) for rows in (64, 128)], key=[])(column_totals)
    assert count(r"\.entry", run_column_totals(column_totals, x, ROWS=64)) == 1
    assert count(r"\.entry", run_column_totals(tuned, x)) == 2
    for name, value in [("TILEC_DISABLE", "relax-atomics,split-reductions"), ("TILEC_KEEP_SUM_ORDER", "1")]:
        with monkeypatch.context() as patch:
            patch.setenv(name, value)
            assert count(r"\.entry", run_column_totals(tuned, x)) == 1


@triton.jit
def scale_strip(out, x, n):
    at = tl.arange(0, 8)[:, None] * n + tl.program_id(0) * 8 + tl.arange(0, 8)[None, :]
    tile = tl.load(x + at)
    tl.store(out + at, tile * tl.max(tile, 0) + tl.num_programs(0))


@pytest.mark.parametrize(("programs", "threads"), [(2048, 128), (1058, 64), (1057, 32), (2, 32)])
def test_narrow_strips_merge_where_the_grid_divides_and_stays_large(backend, programs, threads):
    x = integers((8, programs * 8), np.int32)
    out = np.zeros_like(x)
    compiled = scale_strip[(programs,)](out, x, programs * 8, num_warps=1)
    np.testing.assert_array_equal(out, x * x.max(0) + programs)
    assert count(rf"ntid {threads}\b", compiled) == 1


def test_a_float_sum_does_not_depend_on_the_size_of_the_grid(backend):
    @triton.jit
    def kernel(out, x, n):
        cols = tl.program_id(0) * 8 + tl.arange(0, 8)
        tl.store(out + cols, tl.sum(tl.load(x + tl.arange(0, 64)[:, None] * n + cols), 0))

    x = np.random.default_rng(0).normal(size=(64, 8192)).astype(np.float32)
    few, many = np.zeros(16, np.float32), np.zeros(8192, np.float32)
    kernel[(2,)](few, x, 8192, num_warps=1)
    assert count(r"ntid 32\b", kernel[(1024,)](many, x, 8192, num_warps=1)) == 1
    np.testing.assert_array_equal(few, many[:16])


def test_merged_strips_are_split_too(backend):
    @triton.jit
    def kernel(out, x, m, n):
        rows, cols = tl.arange(0, 32), tl.program_id(0) * 8 + tl.arange(0, 8)
        total = tl.zeros((8,), tl.int32)
        for start in range(0, m, 32):
            inside = (start + rows[:, None] < m) & (cols < n)
            total += tl.sum(tl.load(x + (start + rows[:, None]) * n + cols, mask=inside), 0)
        tl.store(out + cols, total, mask=cols < n)

    for n in (128, 60):
        x, out = integers((3001, n), np.int32), np.zeros(n, np.int32)
        compiled = kernel[(triton.cdiv(n, 8),)](out, x, 3001, n, num_warps=1)
        np.testing.assert_array_equal(out, x.sum(0))
        assert (count(r"ntid 128\b", compiled), count(r"\.entry", compiled)) == (1, 2)


def test_a_loop_that_looks_at_its_total_is_left_alone(backend):
    @triton.jit
    def kernel(out, x, n):
        total = 0
        for start in range(0, n, 1024):
            total += tl.sum(tl.load(x + start + tl.arange(0, 1024)) ^ total)
        tl.store(out, total)

    x, out, want = integers((40, 1024), np.int32), np.zeros(1, np.int32), np.zeros(1, np.int32)
    assert count(r"\.entry", kernel[(1,)](out, x, x.size)) == 1
    for row in x:
        want += (row ^ want).sum(dtype=np.int32)
    assert out == want


def test_a_product_with_a_long_inner_loop_is_split(backend):
    @triton.autotune([triton.Config({}, num_warps=warps) for warps in (2, 4)], key=[])
    @triton.jit
    def kernel(out, a, b, k):
        i, j = tl.arange(0, 16), tl.arange(0, 64)
        total = tl.zeros((16, 16), tl.float32)
        for start in range(0, k, 64):
            total += tl.dot(
                tl.load(a + i[:, None] * k + start + j), tl.load(b + (start + j)[:, None] * 16 + i)
            )
        tl.store(out + i[:, None] * 16 + i, total)

    a, b, out = integers((16, 2112), np.float16), integers((2112, 16), np.float16), np.zeros((16, 16), "f4")
    assert count(r"\.entry", kernel[(1,)](out, a, b, 2112)) == 2
    np.testing.assert_array_equal(out, a.astype("f4") @ b.astype("f4"))


@pytest.mark.parametrize(("disabled", "in_loop"), [("", False), ("sink-reductions", True)])
def test_shuffles_leave_a_loop_that_only_accumulates(backend, monkeypatch, disabled, in_loop):
    monkeypatch.setenv("TILEC_DISABLE", disabled)
    ptx = run_column_totals(column_totals, integers((300, 32), np.int32), ROWS=128).asm["ptx"]
    first_load = ptx.index("ld.global")
    assert ("shfl" in ptx[first_load : ptx.index("bra", first_load)]) == in_loop


@triton.jit
def centre_rows(out, x, n, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * n + cols, mask=cols < n, other=-1.0)
    tl.store(out + tl.program_id(0) * n + cols, row - tl.sum(row), mask=cols < n)


def run_centre_rows(n):
    x, out = integers((3, n), np.float32), np.zeros((3, n), np.float32)
    compiled = centre_rows[(3,)](out, x, n, 2048)
    np.testing.assert_array_equal(out, x - x.sum(1, keepdims=True) + (2048 - n))
    return compiled


def test_registers_that_hold_only_padding_are_not_loaded(backend, monkeypatch):
    assert count("ld.global", run_centre_rows(1040)) == 3
    monkeypatch.setenv("TILEC_DISABLE", "skip-padding")
    assert count("ld.global", run_centre_rows(1040)) == 4


def test_every_length_is_right_though_the_variants_run_out(backend):
    for n in [*range(1, 2048, 186), 256, 1024, 1536, 2047, 2048, 0]:
        run_centre_rows(n)


def test_indices_that_wrap_or_are_negative_fail_the_guard(backend):
    @triton.jit
    def kernel(out, x, start, m):
        tl.store(out + tl.arange(0, 512), tl.load(x + 64 + (start + tl.arange(0, 512)) % m))

    x, out = np.arange(128, dtype=np.int32), np.zeros(512, np.int32)
    for start, is_wide in [(32, True), (2**31 - 256, False), (-48, False), (64, True)]:
        compiled = kernel[(1,)](out, x, start, 48)
        np.testing.assert_array_equal(out, 64 + np.fmod((start + np.arange(512)).astype(np.int32), 48))
        assert bool(count(r"ld\.global\S*\.v4", compiled)) == is_wide


@triton.jit
def add_and_signal(total, flag, x, SIGNALS: tl.constexpr, WATCHES: tl.constexpr):
    old = tl.atomic_add(total, tl.sum(tl.load(x + tl.arange(0, 256))))
    if SIGNALS:
        tl.atomic_add(flag, 1)
    if WATCHES:
        tl.store(x + 256 + tl.program_id(0), old)


@pytest.mark.parametrize(("signals", "watches", "ordered"), [(0, 0, 0), (1, 0, 1), (0, 1, 1), (1, 1, 2)])
def test_atomics_stay_ordered_where_anyone_could_tell(backend, signals, watches, ordered):
    x, total, flag = integers(260, np.float32), np.zeros(1, np.float32), np.zeros(1, np.int32)
    compiled = add_and_signal[(4,)](total, flag, x, signals, watches)
    assert (total, flag) == (4 * x[:256].sum(), 4 * signals)
    assert count("acq_rel|release", compiled) == ordered


@pytest.mark.parametrize(("options", "threads"), [({}, 256), ({"maxnreg": 128}, 32)])
def test_a_tile_that_would_spill_gets_more_warps(backend, options, threads):
    @triton.jit
    def kernel(out, x):
        row = tl.load(x + tl.arange(0, 16384))
        tl.store(out + tl.arange(0, 16384), row - tl.max(row))

    x, out = np.arange(16384, dtype=np.int32) % 1001, np.zeros(16384, np.int32)
    assert f".reqntid {threads}," in kernel[(1,)](out, x, num_warps=1, **options).asm["ptx"]
    np.testing.assert_array_equal(out, x - 1000)
