"""Kernels that have layouts and nothing else of a GPU's, so they run on every back end."""

import ml_dtypes
import numpy as np
import pytest
import triton.language as tl
from gluon_support import BY_COLUMNS, BY_ROWS, VECTOR, numbers, positions, read, write
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language._core import builtin
from triton.experimental.gluon.language.nvidia.ampere import mma_v2


def test_they_compile_for_the_chosen_back_end(backend):
    @gluon.jit
    def kernel(out, x):
        write(out, gl.convert_layout(gl.exp(read(x, [16, 64], BY_ROWS)).T, BY_ROWS))

    x, out = numbers(16, 64, dtype=np.float32, high=5), np.empty((64, 16), np.float32)
    compiled = kernel[(1,)](out, x)
    np.testing.assert_allclose(out, np.exp(x).T, rtol=1e-6)
    assert ("ptx" in compiled.asm) == (backend in ("sim", "cuda"))


@pytest.mark.backends("sim")
def test_the_programmers_layout_is_kept_even_if_it_is_slow(backend):
    @gluon.jit
    def kernel(out, x, layout: gl.constexpr):
        write(out, read(x, [512], layout))

    x = numbers(512)
    for per_thread, has_vectors in ((1, False), (4, True)):
        compiled = kernel[(1,)](np.empty_like(x), x, gl.BlockedLayout([per_thread], [32], [4], [0]))
        assert (".v4" in compiled.asm["ptx"]) == has_vectors


def test_the_standard_library_follows_layouts(backend):
    @gluon.jit
    def kernel(out, x):
        tile = read(x, [32, 32], BY_ROWS)
        best, where = gl.max(tile, 1, return_indices=True)
        gl.static_assert(where.type.layout == gl.SliceLayout(1, BY_ROWS))
        write(out, best)
        write(out + 32, where)
        write(out + 64, gl.sum(tl.cumsum(tile, 0) - gl.min(tile, 1, keep_dims=True), 0))

    x, out = numbers(32, 32), np.empty((3, 32), np.int32)
    kernel[(1,)](out, x)
    np.testing.assert_array_equal(
        out, [x.max(1), x.argmax(1), (x.cumsum(0) - x.min(1, keepdims=True)).sum(0)]
    )


def test_auto_layouts_pass_through_loops_branches_and_shapes(backend):
    @gluon.jit
    def kernel(out, count):
        total = gl.zeros([8, 32], gl.int32)
        for i in range(count):
            if i % 2 == 0:
                total += gl.arange(0, 32)[None, :]
            else:
                total += gl.arange(0, 256).reshape(32, 8).T
        gl.static_assert(total.type.layout == gl.AutoLayout())
        write(out, gl.set_auto_layout(total, BY_COLUMNS))

    out = np.empty((8, 32), np.int32)
    kernel[(1,)](out, 3)
    np.testing.assert_array_equal(out, 2 * np.arange(32) + np.arange(256).reshape(32, 8).T)


def test_equal_auto_tensors_may_take_different_layouts(backend):
    @gluon.jit
    def kernel(out):
        write(out, gl.set_auto_layout(gl.arange(0, 16)[:, None] * gl.arange(0, 16)[None, :], BY_ROWS))

    out = np.empty((16, 16), np.int32)
    kernel[(1,)](out)
    np.testing.assert_array_equal(out, np.outer(range(16), range(16)))


@builtin
def users_cat(a, b, layout, _semantic=None):
    return _semantic.cat(a, b, True, layout.value)


def test_cat_histogram_and_fp4(backend):
    @gluon.jit
    def kernel(joined, counts, unpacked, x):
        first, second = read(x, [64], VECTOR), read(x + 64, [64], VECTOR)
        write(joined, gl.cat(first, second, layout=VECTOR))
        write(counts, gl.histogram(users_cat(first, second, VECTOR) & 7, 8, layout=VECTOR))
        write(unpacked, gl.fp4_to_fp(read(x, [8, 16], BY_ROWS), gl.float16, 0))

    x = numbers(128, dtype=np.int8, high=128)
    joined, counts, unpacked = np.empty_like(x), np.empty(8, np.int32), np.empty((16, 16), np.float16)
    kernel[(1,)](joined, counts, unpacked, x)
    np.testing.assert_array_equal(joined, x)
    np.testing.assert_array_equal(counts, np.bincount(x & 7))
    nibbles = np.stack([x.reshape(8, 16) & 15, x.reshape(8, 16) >> 4 & 15], 1).reshape(16, 16)
    np.testing.assert_array_equal(unpacked, nibbles.view(ml_dtypes.float4_e2m1fn).astype(np.float16))


@pytest.mark.parametrize(
    "product, layout, k_width, dtype, total",
    [
        (gl.dot_fma, BY_ROWS.value, 0, np.float32, np.float32),
        (mma_v2, gl.NVMMADistributedLayout([2, 0], [2, 2], [16, 8]), 2, np.float16, np.float16),
        (mma_v2, gl.NVMMADistributedLayout([2, 0], [4, 1], [16, 8]), 4, np.float16, np.float32),
        (mma_v2, gl.NVMMADistributedLayout([2, 0], [1, 4], [16, 8]), 4, np.int8, np.int32),
        (mma_v2, gl.NVMMADistributedLayout([2, 0], [2, 2], [16, 8]), 1, np.float32, np.float32),
    ],
)
def test_products_in_registers(backend, product, layout, k_width, dtype, total):
    @gluon.jit
    def kernel(out, a, b, product: gl.constexpr, layout: gl.constexpr, k_width: gl.constexpr):
        left = read(a, [32, 64], gl.DotOperandLayout(0, layout, k_width))
        right = read(b, [64, 16], gl.DotOperandLayout(1, layout, k_width))
        write(out, product(left, right, gl.full([32, 16], 1, out.dtype.element_ty, layout)))

    a, b, out = (
        numbers(32, 64, dtype=dtype, high=4),
        numbers(64, 16, dtype=dtype, high=4),
        np.empty((32, 16), total),
    )
    kernel[(1,)](out, a, b, product, layout, k_width)
    np.testing.assert_array_equal(out, a.astype(int) @ b.astype(int) + 1)


def test_a_cluster_is_one_program(backend):
    @gluon.jit
    def kernel(out, x):
        layout: gl.constexpr = gl.BlockedLayout([1, 2], [4, 8], [4, 1], [1, 0], [[1, 0], [0, 1]])
        tile = gl.load(x + gl.program_id(0) * 1024 + positions([32, 32], layout))
        write(out + gl.program_id(0) * 32, gl.sum(tile, 0) * gl.num_ctas())

    x, out = numbers(3, 32, 32), np.empty((3, 32), np.int32)
    kernel[(3,)](out, x, num_ctas=4)
    np.testing.assert_array_equal(out, 4 * x.sum(1))


def test_layouts_and_types_reach_python_and_come_back(backend):
    @gluon.constexpr_function
    def widened(kind):
        assert kind == gl.distributed_type(gl.int32, [256], VECTOR) and kind.layout.rank == 1
        return gl.BlockedLayout([2 * kind.layout.size_per_thread[0]], [32], kind.layout.warps_per_cta, [0])

    @gluon.jit
    def kernel(out):
        x = gl.arange(0, 256, VECTOR)
        write(out, gl.convert_layout(x, widened(x.type)) * widened(x.type).size_per_thread[0])

    out = np.empty(256, np.int32)
    kernel[(1,)](out)
    np.testing.assert_array_equal(out, 4 * np.arange(256))


@pytest.mark.parametrize("layout", [BY_ROWS.value, BY_COLUMNS.value, gl.AutoLayout()])
def test_packed_assembly_and_maps_keep_the_layout(backend, layout):
    @gluon.jit
    def negate_both(a, b):
        return -a, -b

    @gluon.jit
    def kernel(out, x, layout: gl.constexpr):
        at = gl.convert_layout(positions([16, 32], BY_ROWS), layout)
        tile = gl.load(x + at)
        doubled = gl.inline_asm_elementwise("add.f16x2 $0, $1, $1;", "=r,r", [tile], gl.float16, True, 2)
        result = doubled + gl.map_elementwise(negate_both, tile, pack=2) * 5
        gl.store(out + (gl.set_auto_layout(at, BY_ROWS) if layout == gl.AutoLayout() else at), result)

    x, out = numbers(16, 32, dtype=np.float16), np.empty((16, 32), np.float16)
    kernel[(1,)](out, x, layout)
    np.testing.assert_array_equal(out, -3 * x)
