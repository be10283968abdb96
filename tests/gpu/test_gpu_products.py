"""Products on the tensor cores, and the pipelines that feed them.

Operands are small whole numbers, so every dtype holds them, every order of summation gives the same result, and
the comparisons are exact. The simulator adds that no pipeline has a race. Each test also says which instructions
it is meant to reach, so that it cannot pass by falling back.
"""

import re

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

pytestmark = pytest.mark.backends("sim", "cuda")

MARKS = {
    "wgmma": "wgmma.mma_async",
    "mma": "mma.sync",
    "tma": "cp.async.bulk.tensor",
    "copy": "cp.async.c",
    "producer": "mbarrier.try_wait",
    "own boxes": "mbarrier.inval",
    "own map": "tensormap.replace",
    "flying": "wgmma.wait_group.sync.aligned 1",
}


def features(compiled):
    found = {name for name, text in MARKS.items() if text in compiled.asm["ptx"]}
    return found - {"producer"} if "own boxes" in found else found


def whole_numbers(shape, dtype=np.float16, seed=0, largest=3):
    low = 0 if np.dtype(dtype).kind == "u" else -largest
    return np.random.default_rng([seed, *shape]).integers(low, largest + 1, shape).astype(dtype)


def product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def strides(array):
    return [stride // array.itemsize for stride in array.strides]


@triton.jit
def matmul(c, a, b, m, n, k, am, ak, bk, bn, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
           WRAP: tl.constexpr = True, PRECISION: tl.constexpr = None):  # fmt: skip
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    inner = tl.arange(0, BK)
    a_at = a + (rows % m if WRAP else rows)[:, None] * am + inner[None, :] * ak
    b_at = b + inner[:, None] * bk + (columns % n if WRAP else columns)[None, :] * bn
    total = tl.zeros((BM, BN), c.dtype.element_ty)
    for done in range(0, k, BK):
        a_tile = tl.load(a_at, (inner[None, :] < k - done) & (True if WRAP else rows[:, None] < m), 0.0)
        b_tile = tl.load(b_at, (inner[:, None] < k - done) & (True if WRAP else columns[None, :] < n), 0.0)
        total = tl.dot(a_tile, b_tile, total, input_precision=PRECISION, out_dtype=total.dtype)
        a_at += BK * ak
        b_at += BK * bk
    tl.store(c + rows[:, None] * n + columns[None, :], total, (rows[:, None] < m) & (columns[None, :] < n))


def multiply(a, b, block, out=None, **options):
    (m, k), n = a.shape, b.shape[1]
    c = np.full((m, n), -77, out or (np.int32 if a.dtype.kind in "iu" else np.float32))
    grid = triton.cdiv(m, block[0]), triton.cdiv(n, block[1])
    compiled = matmul[grid](c, a, b, m, n, k, *strides(a), *strides(b), *block, **options)
    return c, compiled


def check_matmul(shape, block, dtype=np.float16, order="CC", **options):
    m, n, k = shape
    a = np.asarray(whole_numbers((m, k), dtype), order=order[0])
    b = np.asarray(whole_numbers((k, n), dtype, 1), order=order[1])
    c, compiled = multiply(a, b, block, **options)
    np.testing.assert_array_equal(c, product(a, b))
    return features(compiled)


FULL_SPEED = {"wgmma", "tma", "producer", "flying"}


@pytest.mark.parametrize("order", ["CC", "CF", "FC", "FF"])
def test_halves_are_read_in_either_order(backend, order):
    assert check_matmul((80, 48, 176), (64, 32, 32), order=order) == FULL_SPEED


@pytest.mark.parametrize(
    "dtype", [ml_dtypes.bfloat16, np.float32, np.int8, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]
)
@pytest.mark.parametrize("order", ["CF", "FC"])
def test_other_dtypes(backend, dtype, order):
    assert check_matmul((64, 32, 144), (64, 32, 32), dtype, order) >= {"wgmma", "tma"}


@pytest.mark.parametrize(
    ("block", "warps"),
    [((128, 256, 64), 8), ((256, 16, 16), 4), ((64, 64, 128), 8), ((64, 16, 16), 4), ((64, 512, 16), 8)],
)
def test_blocks_of_every_aspect(backend, block, warps):
    shape = block[0] + 16, block[1], 2 * block[2] + 16
    assert check_matmul(shape, block, num_warps=warps, WRAP=False) == FULL_SPEED


@pytest.mark.parametrize(
    ("disabled", "stages", "expected"),
    [
        ("tma", 3, {"wgmma", "copy", "producer", "flying"}),
        ("producer", 4, {"wgmma", "copy", "flying"}),
        ("producer", 2, {"wgmma", "copy"}),
        ("pipeline", 3, {"wgmma"}),
        ("tensor-cores", 3, {"copy"}),
        ("", 1, {"wgmma"}),
        ("", 2, FULL_SPEED),
    ],
)
@pytest.mark.parametrize("k", [0, 16, 208])
def test_every_way_of_feeding(backend, monkeypatch, disabled, stages, expected, k):
    monkeypatch.setenv("TILEC_DISABLE", f"short-loops,{disabled}")
    a, b = whole_numbers((64, 208))[:, :k], whole_numbers((208, 32), seed=1)[:k]
    c, compiled = multiply(a, b, (64, 32, 32), num_stages=stages)
    np.testing.assert_array_equal(c, product(a, b))
    assert k == 0 or features(compiled) == expected


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8, ml_dtypes.float8_e4m3fn])
@pytest.mark.parametrize(("block", "warps", "order"), [((16, 64, 64), 4, "CF"), ((32, 16, 32), 8, "FC")])
def test_small_blocks_use_warps(backend, monkeypatch, dtype, block, warps, order):
    assert check_matmul((32, 32, 416), block, dtype, order, num_warps=warps) == {"mma", "tma", "producer"}
    monkeypatch.setenv("TILEC_DISABLE", "tma")
    assert check_matmul((48, 64, 160), block, dtype, order, num_warps=warps) == {"mma", "copy"}


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_ampere(backend, monkeypatch, dtype):
    monkeypatch.setenv("TILEC_GPU", "sm_80")
    assert check_matmul((128, 64, 96), (128, 64, 32), dtype) == {"mma", "copy"}


def test_unaligned_rows_are_loaded_in_place(backend):
    assert check_matmul((70, 37, 75), (64, 32, 32)) == {"wgmma"}


def test_sums_of_halves(backend):
    assert "wgmma" in check_matmul((64, 32, 64), (64, 32, 32), out=np.float16)


def test_stages_give_way_to_shared_memory(backend):
    assert check_matmul((128, 128, 256), (128, 128, 128), num_stages=6, num_warps=8) == FULL_SPEED
    with pytest.raises(triton.OutOfResources, match=r"needs \d+ bytes of shared memory"):
        check_matmul((64, 64, 1024), (64, 64, 1024))


@pytest.mark.parametrize(("precision", "error"), [("tf32", 2e-3), ("tf32x3", 2e-6), ("ieee", 1e-6)])
def test_precision_of_floats(backend, precision, error):
    a, b = np.random.default_rng(0).standard_normal((2, 64, 64), np.float32)
    c, compiled = multiply(a, b, (64, 64, 32), PRECISION=precision)
    assert np.linalg.norm(c - product(a, b)) < error * np.linalg.norm(c)
    assert ("wgmma" in features(compiled)) == (precision != "ieee")


@triton.jit
def sum_of_rows_of_product(out, a, b, m):
    rows, inner = tl.arange(0, 64), tl.arange(0, 32)
    total = tl.zeros((64, 32), tl.float32)
    for done in range(0, 96, 32):
        a_tile = tl.load(a + (rows % m)[:, None] * 96 + done + inner[None, :])
        total += tl.dot(a_tile, tl.load(b + (done + inner)[:, None] * 32 + inner[None, :]))
    tl.store(out + inner, tl.sum(total, 0))


@pytest.mark.parametrize("m", [48, 64, 16])
def test_rows_that_wrap_round_may_matter(backend, m):
    a, b, out = whole_numbers((m, 96)), whole_numbers((96, 32)), np.zeros(32, np.float32)
    sum_of_rows_of_product[(1,)](out, a, b, m)
    np.testing.assert_array_equal(out, product(a[np.arange(64) % m], b).sum(0))


@triton.jit
def through_blocks(c, a, b, m, n, k, KIND: tl.constexpr):
    first_row, first_column = tl.program_id(0) * 64, tl.program_id(1) * 32
    total = tl.zeros((64, 32), tl.float32)
    if KIND == "pointers":
        a_at = tl.make_block_ptr(a, (m, k), (k, 1), (first_row, 0), (64, 32), (1, 0))
        b_at = tl.make_block_ptr(b, (k, n), (1, k), (0, first_column), (32, 32), (0, 1))
        for _ in range(0, k, 32):
            a_tile = tl.load(a_at, boundary_check=(0, 1), padding_option="zero")
            total += tl.dot(a_tile, tl.load(b_at, boundary_check=(0, 1), padding_option="zero"))
            a_at, b_at = a_at.advance((0, 32)), b_at.advance((32, 0))
    else:
        skipped = first_row if KIND == "moving descriptors" else 0
        a_tiles = tl.make_tensor_descriptor(a + skipped * k, [m - skipped, k], [k, 1], [64, 32])
        b_tiles = tl.make_tensor_descriptor(b, [1, n, k], [n * k, k, 1], [1, 32, 32])
        for done in range(0, k, 32):
            b_tile = b_tiles.load([0, first_column, done]).reshape(32, 32)
            if KIND == "mixed":
                columns, inner = first_column + tl.arange(0, 32), done + tl.arange(0, 32)[None, :]
                b_tile = tl.load(b + columns[:, None] * k + inner, inner < k, 0.0)
            total += tl.dot(a_tiles.load([first_row - skipped, done]), b_tile.T)
    tl.make_tensor_descriptor(c, [m, n], [n, 1], [64, 32]).store([first_row, first_column], total)


@pytest.mark.parametrize("kind", ["pointers", "descriptors", "moving descriptors"])
def test_blocks_go_by_tma(backend, kind):
    a, b, c = whole_numbers((100, 80)), whole_numbers((48, 80)), np.zeros((100, 48), np.float32)
    assert features(through_blocks[(2, 2)](c, a, b, 100, 48, 80, kind)) == FULL_SPEED
    np.testing.assert_array_equal(c, product(a, b.T))


@pytest.mark.parametrize(("stages", "disabled"), [(2, ""), (3, ""), (3, "deep-rings")])
@pytest.mark.parametrize("kind", ["pointers", "descriptors", "mixed"])
def test_a_loop_fetches_its_own_blocks(backend, monkeypatch, kind, stages, disabled):
    monkeypatch.setenv("TILEC_DISABLE", f"producer,{disabled}")
    a, b, c = whole_numbers((100, 592)), whole_numbers((64, 592)), np.zeros((100, 48), np.float32)
    found = features(through_blocks[(2, 2)](c, a, b, 100, 48, 592, kind, num_stages=stages))
    np.testing.assert_array_equal(c, product(a, b[:48].T))
    assert found - {"flying", "copy"} == {"wgmma", "tma", "own boxes"}
    assert ("copy" in found) == (kind == "mixed")


@triton.jit
def chain_of_groups(memory, starts, sizes, count):
    """Each group's result is the next one's left operand, and all that describes them is in memory."""
    for group in range(count):
        m, k, stride = (
            tl.load(sizes + 3 * group),
            tl.load(sizes + 3 * group + 1),
            tl.load(sizes + 3 * group + 2),
        )
        a, b, c = [memory + tl.load(starts + 3 * group + i) for i in (0, 1, 2)]
        a_tiles = tl.make_tensor_descriptor(a, [m, k], [stride, 1], [64, 32])
        b_tiles = tl.make_tensor_descriptor(b, [64, k], [stride, 1], [64, 32])
        first_row, total = tl.program_id(0) * 64, tl.zeros((64, 64), tl.float32)
        for done in range(-32, 96, 32):
            total += tl.dot(a_tiles.load([first_row, done]), b_tiles.load([0, done]).T)
        tl.make_tensor_descriptor(c, [128, 64], [64, 1], [64, 64]).store([first_row, 0], total.to(tl.float16))


@pytest.mark.parametrize("last_rows", [0, 70])
def test_a_kernel_writes_the_maps_that_the_host_cannot(backend, last_rows):
    memory = np.full((5, 128, 96), 7, np.float16)
    a, first_b = whole_numbers((128, 96), largest=1), whole_numbers((64, 96), seed=1, largest=1)
    second_b = whole_numbers((64, 64), seed=2, largest=1)
    memory[0], memory[1, :64] = a, first_b
    memory[3].reshape(-1)[: 64 * 64] = second_b.reshape(-1)
    starts = np.array([0, 1, 2, 2, 3, 4]) * memory[0].size
    sizes = np.array([100, 83, 96, last_rows, 64, 64], np.int32)
    found = features(chain_of_groups[(2,)](memory, starts, sizes, 2))
    between = np.zeros((128, 64))
    between[:100] = product(a[:100, :83], first_b[:, :83].T)
    between[last_rows:] = 0
    np.testing.assert_array_equal(memory[4].reshape(-1, 64)[:128], product(between, second_b.T))
    assert found == {"wgmma", "tma", "own boxes", "own map", "flying"}


@triton.jit
def with_stride_from_memory(c, a, b, stride_at, k):
    a_tiles = tl.make_tensor_descriptor(a, [100, k], [tl.load(stride_at), 1], [64, 32])
    b_tiles = tl.make_tensor_descriptor(b, [k, 32], [32, 1], [32, 32])
    first_row, total = tl.program_id(0) * 64, tl.zeros((64, 32), tl.float32)
    for done in range(0, k, 32):
        total += tl.dot(a_tiles.load([first_row, done]), b_tiles.load([done, 0]))
    tl.make_tensor_descriptor(c, [100, 32], [32, 1], [64, 32]).store([first_row, 0], total)


def test_a_producer_uses_a_map_that_the_kernel_wrote(backend):
    a, b, c = whole_numbers((100, 120)), whole_numbers((112, 32)), np.zeros((100, 32), np.float32)
    compiled = with_stride_from_memory[(2,)](c, a, b, np.array([120], np.int32), 112)
    np.testing.assert_array_equal(c, product(a[:, :112], b))
    assert features(compiled) == FULL_SPEED | {"own map"}


@triton.jit
def gathered(c, a, b, pages, rows_at, heights, scales, k, BM: tl.constexpr):
    """Rows come from a list, B from a table of pages, and its four-bit elements are scaled on the way."""
    height = tl.load(heights + tl.program_id(0))
    if height == 0:
        return
    rows, columns, inner = tl.arange(0, BM), tl.arange(0, 32), tl.arange(0, 32)
    chosen = tl.load(rows_at + tl.program_id(0) * BM + rows)
    total = tl.zeros((BM, 32), tl.float32)
    for step in range(k // 32):
        a_tile = tl.load(a + chosen[:, None] * k + step * 32 + inner[None, :], rows[:, None] < height, 1.0)
        packed = tl.load(b + tl.load(pages + step) * 512 + inner[:, None] * 16 + tl.arange(0, 16)[None, :])
        b_tile = tl.interleave(packed & 15, packed >> 4).to(tl.float16)
        total += tl.dot(a_tile, b_tile * tl.load(scales + step * 32 + columns)[None, :])
    tl.store(c + (tl.program_id(0) * BM + rows)[:, None] * 32 + columns[None, :], total)


@pytest.mark.parametrize(("rows", "disabled"), [(64, ""), (64, "producer"), (16, "")])
def test_tables_and_dequantising(backend, monkeypatch, rows, disabled):
    monkeypatch.setenv("TILEC_DISABLE", disabled)
    random = np.random.default_rng(0)
    a, packed = whole_numbers((90, 160)), random.integers(0, 256, (7, 32, 16), np.uint8)
    pages, rows_at = random.permutation(7).astype(np.int32), random.integers(0, 90, (3, rows), np.int32)
    heights, scales = np.array([rows, 0, 9], np.int32), whole_numbers((5, 32))
    c = np.zeros((3, rows, 32), np.float32)
    found = features(gathered[(3,)](c, a, packed, pages, rows_at, heights, scales, 160, rows))
    b = np.stack([packed & 15, packed >> 4], -1).reshape(7, 32, 32)[pages[:5]] * scales[:, None, :]
    left = np.where(np.arange(rows)[:, None] < heights[:, None, None], a[rows_at], 1)
    np.testing.assert_array_equal(c, product(left, b.reshape(160, 32)) * (heights > 0)[:, None, None])
    assert "copy" in found and ("producer" in found) == (rows == 64 and not disabled)


@triton.jit
def persistent(c, a, b, tiles, k):
    rows, inner = tl.arange(0, 64), tl.arange(0, 32)
    for tile in range(tl.program_id(0), tiles, tl.num_programs(0)):
        total = tl.zeros((64, 32), tl.float32)
        for done in range(0, k - tile * 32, 32):
            a_tile = tl.load(a + (tile * 64 + rows)[:, None] * k + done + inner[None, :])
            total += tl.dot(a_tile, tl.load(b + (done + inner)[:, None] * 32 + inner[None, :]))
        tl.store(c + (tile * 64 + rows)[:, None] * 32 + inner[None, :], total)


@pytest.mark.parametrize("disabled", ["", "tma", "producer"])
def test_rings_go_on_through_an_outer_loop(backend, monkeypatch, disabled):
    monkeypatch.setenv("TILEC_DISABLE", disabled)
    a, b, c = whole_numbers((6, 64, 128)), whole_numbers((128, 32)), np.ones((6, 64, 32), np.float32)
    assert "flying" in features(persistent[(2,)](c, a, b, 6, 128))
    for tile, depth in enumerate([128, 96, 64, 32, 0, 0]):
        np.testing.assert_array_equal(c[tile], product(a[tile, :, :depth], b[:depth]))


@triton.jit
def powers(states, matrix, steps):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    for step in range(steps):
        following = tl.dot(tl.load(states + step * 4096 + at), tl.load(matrix + at))
        tl.store(states + (step + 1) * 4096 + at, following)


def test_a_load_does_not_pass_a_store_that_feeds_it(backend):
    states, shuffle = np.zeros((5, 64, 64), np.float16), np.eye(64, dtype=np.float16)[np.arange(64) * 5 % 64]
    states[0] = whole_numbers((64, 64))
    powers[(1,)](states, shuffle, 4)
    np.testing.assert_array_equal(states[4], product(states[0], np.linalg.matrix_power(shuffle, 4)))


@triton.jit
def attend(total, top, weight, queries, k, v, rows, begin, end, D: tl.constexpr, MASKED: tl.constexpr):
    for start in range(begin, end, 32):
        keys = start + tl.arange(0, 32)
        at = keys[:, None] * D + tl.arange(0, D)[None, :]
        scores = tl.dot(queries, tl.load(k + at).T) * 0.1
        if MASKED:
            scores = tl.where(rows[:, None] >= keys[None, :], scores, float("-inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, shrink = tl.exp2(scores - new_top[:, None]), tl.exp2(top - new_top)
        weight = weight * shrink + tl.sum(weights, 1)
        total = tl.dot(weights.to(queries.dtype), tl.load(v + at), total * shrink[:, None])
        top = new_top
    return total, top, weight


@triton.jit
def causal_attention(out, q, k, v, BM: tl.constexpr, D: tl.constexpr):
    first = tl.program_id(0) * BM
    rows = first + tl.arange(0, BM)
    at = rows[:, None] * D + tl.arange(0, D)[None, :]
    queries = tl.load(q + at)
    state = (
        tl.zeros((BM, D), tl.float32),
        tl.full((BM,), float("-inf"), tl.float32),
        tl.zeros((BM,), tl.float32),
    )
    state = attend(*state, queries, k, v, rows, 0, first, D, False)
    total, _, weight = attend(*state, queries, k, v, rows, first, first + BM, D, True)
    tl.store(out + at, total / weight[:, None])


@pytest.mark.parametrize(
    ("rows", "warps", "stages", "disabled"),
    [(128, 8, 2, ""), (64, 4, 3, "tma"), (128, 4, 3, "producer"), (32, 2, 2, ""), (64, 2, 3, "")],
)
def test_chained_products(backend, monkeypatch, rows, warps, stages, disabled):
    monkeypatch.setenv("TILEC_DISABLE", disabled)
    q, k, v = np.random.default_rng(0).standard_normal((3, 256, 64)).astype(np.float16)
    out = np.zeros((256, 64), np.float32)
    compiled = causal_attention[(256 // rows,)](out, q, k, v, rows, 64, num_warps=warps, num_stages=stages)
    weights = np.tril(np.exp2(product(q, k.T) * 0.1))
    np.testing.assert_allclose(out, product(weights, v) / weights.sum(1, keepdims=True), atol=2e-3)
    assert ("wgmma" if warps >= 4 else "mma") in features(compiled)


@triton.jit
def single(c, a, b, B: tl.constexpr, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    a_tile = tl.load(a + tl.arange(0, B * M * K)).reshape(B, M, K)
    b_tile = tl.load(b + tl.arange(0, B * K * N)).reshape(B, K, N)
    tl.store(c + tl.arange(0, B * M * N), tl.dot(a_tile, b_tile).reshape(B * M * N))


@pytest.mark.parametrize("shape", [(8, 16, 16, 16), (2, 32, 8, 32), (1, 1, 16, 16), (1, 4, 2, 64)])
def test_batches_and_slivers(backend, shape):
    batch, m, n, k = shape
    a, b, c = whole_numbers((batch, m, k)), whole_numbers((batch, k, n)), np.zeros((batch, m, n), np.float32)
    assert "mma" in features(single[(1,)](c, a, b, *shape))
    np.testing.assert_array_equal(c, product(a, b))


def test_blocks_that_fill_a_multiprocessor_run_many_programs(backend):
    a, b = whole_numbers((400, 48)), whole_numbers((48, 512))
    c, compiled = multiply(a, b, (128, 256, 16), num_warps=8)
    np.testing.assert_array_equal(c, product(a, b))
    assert "%nctaid.x" in compiled.asm["ptx"]


@triton.jit
def triangle(c, order, clock, a, b, AXIS: tl.constexpr):
    inner = tl.arange(0, 16)
    at = inner[:, None] * 16 + inner[None, :]
    number = (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0) + tl.program_id(
        0
    )
    total = tl.zeros((16, 16), tl.float32)
    for step in range(tl.program_id(AXIS)):
        total += tl.dot(tl.load(a + step * 256 + at), tl.load(b + at))
    tl.store(c + number * 256 + at, total)
    tl.store(order + tl.atomic_add(clock, 1), tl.program_id(AXIS))


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_long_programs_go_first_and_all_still_run(backend, axis):
    grid = 3, 5, 2
    a, b, c = whole_numbers((5, 16, 16)), whole_numbers((16, 16)), np.ones((*grid[::-1], 16, 16), np.float32)
    order = np.zeros(30, np.int32)
    triangle[grid](c, order, np.zeros(1, np.int32), a, b, axis)
    for ids in np.ndindex(*grid):
        np.testing.assert_array_equal(c[ids[::-1]], product(a[: ids[axis]], b).sum(0))
    assert backend == "cuda" or (order[0], order[-1]) == (grid[axis] - 1, 0)


@triton.jit
def top_of_scaled(out, a, b, scale):
    inner = tl.arange(0, 16)
    at = inner[:, None] * 16 + inner[None, :]
    tl.store(out + inner, tl.max(tl.dot(tl.load(a + at), tl.load(b + at)) * scale, 1))


@pytest.mark.parametrize("scale", [0.25, -2.0, 0.0, np.inf])
def test_a_maximum_is_scaled_only_by_a_positive_number(backend, scale):
    a, b, out = np.abs(whole_numbers((16, 16))), whole_numbers((16, 16), seed=1), np.zeros(16, np.float32)
    top_of_scaled[(1,)](out, a, b, scale)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(out, np.nanmax(product(a, b) * scale, 1))


@triton.jit
def strips(c, a, b, m, shift, SAME_PLACE: tl.constexpr):
    rows, columns, inner = tl.arange(0, 128), tl.arange(0, 256), tl.arange(0, 16)
    for strip in range(3):
        total = tl.zeros((128, 256), tl.float32)
        for done in range(0, 32, 16):
            a_tile = tl.load(a + (strip * 128 + rows)[:, None] * 32 + done + inner[None, :])
            total += tl.dot(a_tile, tl.load(b + (done + inner)[:, None] * 256 + columns[None, :]))
        first = (0 if SAME_PLACE else strip * 128) - shift * 128
        out = tl.make_block_ptr(c, (m, 256), (256, 1), (first, 0), (128, 256), (1, 0))
        tl.store(out, total.to(tl.float16), boundary_check=(0, 1))


@pytest.mark.parametrize(("shift", "same_place"), [(0, False), (1, False), (0, True)])
def test_stores_between_products_go_by_tma_and_in_order(backend, shift, same_place):
    a, b, c = whole_numbers((384, 32)), whole_numbers((32, 256)), np.full((400, 256), 99, np.float16)
    expected = c.copy()
    rows = product(a, b)[256:] if same_place else product(a, b)[128 * shift :][:300]
    expected[: len(rows)] = rows
    compiled = strips[(1,)](c, a, b, 300, shift, same_place, num_warps=8)
    np.testing.assert_array_equal(c, expected)
    assert "bulk_group" in compiled.asm["ptx"]


@pytest.mark.parametrize(("dtype", "rows"), [(np.float16, 64), (np.int8, 16)])
def test_copies_stop_within_aligned_rows(backend, dtype, rows):
    a, b = whole_numbers((64, 128), dtype)[:, :75], whole_numbers((128, 64), dtype, 1)[:75, :37]
    c, compiled = multiply(a, b, (rows, 32, 32), WRAP=False)
    np.testing.assert_array_equal(c, product(a, b))
    assert re.search(r"cp\.async.*,%r\d+;", compiled.asm["ptx"]) and "ld.global" not in compiled.asm["ptx"]


@triton.jit
def key_gradient(out, q, k, v, g, n, D: tl.constexpr):
    """The shape of attention's backward pass: two products that need nothing of each other, then two sums."""
    at = tl.arange(0, 128)[:, None] * D + tl.arange(0, D)[None, :]
    keys, values = tl.load(k + at), tl.load(v + at)
    by_keys, by_values = tl.zeros((128, D), tl.float32), tl.zeros((128, D), tl.float32)
    for first in range(0, n, 32):
        rows = (first + tl.arange(0, 32))[:, None] * D + tl.arange(0, D)[None, :]
        queries = tl.load(q + rows)
        weights = tl.dot(keys, queries.T) % 3
        slopes = tl.load(g + rows)
        by_values += tl.dot(weights.to(tl.float16), slopes)
        by_keys += tl.dot((tl.dot(values, slopes.T) * weights).to(tl.float16), queries)
    tl.store(out + at, by_keys + by_values)


@pytest.mark.parametrize("disabled", ["", "add-warps", "overlap-products"])
def test_crowded_products_get_more_warps_and_start_together(backend, monkeypatch, disabled):
    monkeypatch.setenv("TILEC_DISABLE", disabled)
    q, k, v, g = (whole_numbers((128, 64), seed=seed, largest=2) for seed in range(4))
    out = np.zeros((128, 64), np.float32)
    compiled = key_gradient[(1,)](out, q, k, v, g, 128, 64, num_warps=4)
    weights = np.fmod(product(k, q.T), 3)
    np.testing.assert_array_equal(out, product(weights, g) + product(product(v, g.T) * weights, q))
    assert (".reqntid 160" in compiled.asm["ptx"]) == (disabled == "add-warps")
    before_first_wait = compiled.asm["layout_ir"].split(" products")[0]
    assert before_first_wait.count("warpgroup_dot") == (1 if disabled else 2)


def test_blocks_that_share_a_multiprocessor_get_neither_more_warps_nor_a_producer(backend):
    q, k, v, g = (whole_numbers((128, 64), seed=seed, largest=2) for seed in range(4))
    out = np.zeros((128, 64), np.float32)
    compiled = key_gradient[(5 if backend == "sim" else 500,)](out, q, k, v, g, 128, 64, num_warps=4)
    weights = np.fmod(product(k, q.T), 3)
    np.testing.assert_array_equal(out, product(weights, g) + product(product(v, g.T) * weights, q))
    assert ".reqntid 128" in compiled.asm["ptx"]


def test_two_blocks_with_producers_share_the_registers(backend):
    rows = 128 * (5 if backend == "sim" else 300)
    a, b = whole_numbers((rows, 96)), whole_numbers((96, 128), seed=1)
    c, compiled = multiply(a, b, (128, 128, 32), num_warps=4)
    np.testing.assert_array_equal(c, product(a, b))
    assert ".maxnreg 128" in compiled.asm["ptx"] and re.search(r"setmaxnreg.inc\S* 216", compiled.asm["ptx"])


def test_a_lone_block_that_fetches_for_itself_gets_more_warps(backend, monkeypatch):
    monkeypatch.setenv("TILEC_DISABLE", "producer")
    a, b = whole_numbers((128, 320)), whole_numbers((320, 128), seed=1)
    c, compiled = multiply(a, b, (128, 128, 32), num_warps=4)
    np.testing.assert_array_equal(c, product(a, b))
    assert ".reqntid 256" in compiled.asm["ptx"]


@triton.jit
def with_two_counters(c, a, b, m, k):
    """The second counter runs one step behind until the store. Rows past `m` come to nothing only if both agree."""
    late, inner = tl.program_id(0) - 2, tl.arange(0, 32)
    for tile in range(tl.program_id(0), tl.cdiv(m, 64), 2):
        rows, total = tile * 64 + tl.arange(0, 64), tl.zeros((64, 32), tl.float32)
        for done in range(0, k, 32):
            a_tile = tl.load(a + tl.where(rows < m, rows, 0)[:, None] * k + done + inner[None, :])
            total += tl.dot(a_tile, tl.load(b + (done + inner)[:, None] * 32 + inner[None, :]))
        late += 2
        rows = late * 64 + tl.arange(0, 64)
        tl.store(c + rows[:, None] * 32 + inner[None, :], total, rows[:, None] < m)


def test_two_counters_that_agree_are_one(backend):
    a, b, c = whole_numbers((300, 96)), whole_numbers((96, 32)), np.zeros((300, 32), np.float32)
    assert features(with_two_counters[(2,)](c, a, b, 300, 96)) == FULL_SPEED
    np.testing.assert_array_equal(c, product(a, b))


def test_tiles_that_stay_through_loops_take_turns_with_memory(backend):
    @triton.jit
    def kernel(c, a, b, n):
        at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
        for i in tl.static_range(3):
            left, total = tl.load(a + i * 4096 + at), tl.zeros((64, 64), tl.float32)
            for step in range(n):
                total += tl.dot(left, tl.load(b + step * 4096 + at))
            tl.store(c + i * 4096 + at, total + tl.dot(left, left))

    a, b, c = whole_numbers((3, 64, 64)), whole_numbers((4, 64, 64)), np.zeros((3, 64, 64), np.float32)
    compiled = kernel[(1,)](c, a, b, 4)
    np.testing.assert_array_equal(c, product(a, b.sum(0)) + product(a, a))
    assert compiled.asm["layout_ir"].count("allocate alignment=1024") == 2


@pytest.mark.parametrize(("k", "stages"), [(32, 1), (64, 2), (96, 3)])
def test_a_short_loop_takes_no_more_stages_than_it_fills(backend, k, stages):
    a, b = whole_numbers((64 * 140, k)), whole_numbers((k, 32), seed=1)
    c, compiled = multiply(a, b, (64, 32, 32), np.float16, num_stages=3)
    np.testing.assert_array_equal(c, product(a, b))
    assert compiled.metadata.shared // (96 * 32 * 2) == stages


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, np.int8])
def test_a_product_of_bytes_feeds_the_next_with_one_shuffle_for_each_word(backend, dtype):
    @triton.jit
    def kernel(c, a, b):
        at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
        left, right = tl.load(a + at), tl.load(b + at).T
        total = tl.dot(left, right, out_dtype=c.dtype.element_ty)
        tl.store(c + at, tl.dot((total % 5).to(left.dtype), right, out_dtype=total.dtype))

    a, b = whole_numbers((64, 64), dtype), whole_numbers((64, 64), dtype, 1)
    c = np.zeros((64, 64), np.int32 if dtype == np.int8 else np.float32)
    compiled = kernel[(1,)](c, a, b)
    np.testing.assert_array_equal(c, product(np.fmod(product(a, b.T), 5), b.T))
    assert compiled.asm["ptx"].count("shfl.sync.bfly") == 8


@pytest.mark.parametrize("n", [48, 45])
def test_descriptors_store_wide_wherever_their_rows_end(backend, n):
    @triton.jit
    def kernel(target, source):
        target.store([0, 0], source.load([0, 0]) + 1)

    x, out = whole_numbers((32, 64)), np.zeros((32, 64), np.float16)
    compiled = kernel[(1,)](*(TensorDescriptor(array, [30, n], [64, 1], [32, 64]) for array in (out, x)))
    np.testing.assert_array_equal(out, np.pad(x[:30, :n] + 1, [(0, 2), (0, 64 - n)]))
    assert "st.global.v4" in compiled.asm["ptx"]
    assert ("st.global.b16" in compiled.asm["ptx"]) == (n == 45)
