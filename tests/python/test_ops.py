"""`tilec.ops`, against NumPy on dense arrays and against PyTorch's numerical gradients."""

from functools import partial

import numpy as np
import pytest

from tilec import ArgumentError, ops
from tilec.ops.kernels import multiply_groups

LAYOUT = np.array([[[1, 0, 1], [0, 0, 0]], [[0, 1, 0], [1, 1, 1]]], np.int32)
SIDE = 16
STARTS = np.array([0, 3, 3, 70, 72])


@pytest.fixture(autouse=True)
def first_configuration(monkeypatch):
    monkeypatch.setenv("TILEC_TUNE", "off")


def whole_numbers(*shape, dtype=np.float32):
    """Small enough that every sum and product here is exact."""
    return np.random.default_rng(sum(shape)).integers(-4, 5, shape).astype(dtype)


def test_block_sparse_operations(backend):
    dense = whole_numbers(2, 2 * SIDE, 3 * SIDE) - 9
    present = np.kron(LAYOUT, np.ones((SIDE, SIDE))) > 0
    x = ops.to_sparse(dense, LAYOUT, SIDE)
    assert np.array_equal(x[1], dense[0, :SIDE, 2 * SIDE :]) and len(x) == 6
    assert np.array_equal(ops.to_dense(x, LAYOUT, SIDE, fill_value=7), np.where(present, dense, 7))

    sums, row_layout = ops.row_wise_sum(x, LAYOUT, SIDE)
    assert row_layout.tolist() == [[[1], [0]], [[1], [1]]] and not sums[..., 1:].any()
    assert np.array_equal(ops.to_dense(sums, row_layout, SIDE)[..., 0], dense.sum(-1, where=present))
    expected = np.where(present, dense + dense.sum(-1, where=present, keepdims=True), 0)
    assert np.array_equal(ops.to_dense(ops.row_wise_add(x, LAYOUT, sums, SIDE), LAYOUT, SIDE), expected)

    layout = ops.BlockLayout(LAYOUT)
    maxima, _ = ops.row_wise_max(x, layout, SIDE, flag_slice_only=True)
    expected = np.where(present, dense - dense.max(-1, where=present, initial=-99, keepdims=True), 0)
    assert ops.row_wise_sub(x, layout, maxima, SIDE, out=(out := np.empty_like(x))) is out
    assert np.array_equal(ops.to_dense(out, layout, SIDE), expected)


@pytest.mark.backends("interp")
def test_maximum_keeps_nan_and_layout_may_be_empty(backend):
    x = whole_numbers(6, SIDE, SIDE)
    x[1, 2, 3] = np.nan
    maxima, _ = ops.row_wise_max(x, LAYOUT, SIDE)
    assert np.argwhere(np.isnan(maxima)).tolist() == [[0, 2, 0]] and np.all(maxima[..., 1:] == -np.inf)
    assert ops.row_wise_sum(x[:0], 0 * LAYOUT, SIDE)[0].shape == (0, SIDE, SIDE)


@pytest.mark.parametrize("height, width", [(0, 5), (3, 0), (2100, 33)])
def test_column_sum_adds_in_float32(backend, height, width):
    x = (whole_numbers(height, width + 2, dtype=np.float16) + 4)[:, 1:-1]
    assert np.array_equal(ops.column_sum(x), x.sum(0, dtype=np.float32).astype(np.float16))


@pytest.mark.parametrize("picks, is_column_major", [(None, False), (np.array([2, 2, 0, 1]), True)])
def test_grouped_product_and_its_tables(backend, picks, is_column_major):
    x, w = whole_numbers(72, 40, dtype=np.float16), whole_numbers(4, 40, 7, dtype=np.float16)
    stored = np.ascontiguousarray(w.transpose(0, 2, 1)) if is_column_major else w
    chosen = np.arange(4) if picks is None else picks
    y = ops.group_gemm(x, stored, STARTS, picks, is_column_major)
    assert np.array_equal(
        y, np.concatenate([rows @ w[pick] for rows, pick in zip(np.split(x, STARTS[1:-1]), chosen)])
    )

    problems, *tables = ops.compute_sm90_group_gemm_args(x, stored, y, STARTS, picks, is_column_major)
    assert problems.tolist() == [[height, 7, 40] for height in np.diff(STARTS)]
    assert [table[0] for table in tables[3:]] == [40, 40 if is_column_major else 7, 7]
    if backend != "cuda":  # there the addresses are those of the copies
        for table, array, index in zip(tables, (x, stored, y), (STARTS[:-1], chosen, STARTS[:-1])):
            assert np.array_equal(table, array.ctypes.data + index * array.strides[0])


def test_grouped_product_of_many_groups(backend):
    starts = np.cumsum([0, *[1, 0, 63, 2, 64, 0, 0, 130] * 5], dtype=np.int32)
    x, w = whole_numbers(starts[-1], 3), whole_numbers(len(starts) - 1, 3, 2)
    expected = np.einsum("rk,rkn->rn", x, w.repeat(np.diff(starts), 0))
    assert np.array_equal(ops.group_gemm(x, w, starts), expected)
    assert ops.group_gemm(x[:0], w[:0], starts[:1]).shape == (0, 2)


@pytest.mark.backends("interp")
@pytest.mark.parametrize("starts", [[-9, 70, 3, 2**40], [200, -200, 72, 72]])
def test_grouped_product_stays_in_bounds_whatever_the_offsets(backend, monkeypatch, starts):
    """On a GPU it runs before they are checked."""
    monkeypatch.setenv("TILEC_CHECK", "1")
    y, picks = np.zeros((72, 2), np.float32), np.array([-1, 4, 2**33])
    multiply_groups[(4,)](y, 0 * MATRIX + 1, 0 * WEIGHTS + 1, np.array(starts), picks, 3, 72, 4, 2, 4, (2, 1))
    assert set(y.flat) <= {0, 4}


@pytest.mark.backends("cuda")
def test_grouped_product_on_a_gpu_checks_its_offsets_and_can_be_captured(backend):
    torch = pytest.importorskip("torch")
    x, w, starts = (torch.tensor(array, device="cuda") for array in (MATRIX, WEIGHTS, STARTS))
    with pytest.raises(ArgumentError, match="never decrease"):
        ops.group_gemm(x, w, starts.flip(0))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = ops.group_gemm(x, w, starts)
    starts[1:] = 72
    graph.replay()
    assert np.array_equal(y.cpu(), MATRIX @ WEIGHTS[0])


def test_padding_mapping(backend):
    ranks, padded = ops.compute_padding_mapping(np.array([0, 3, 3, 203]), np.array([0, 4, 4, 204]))
    assert ranks.tolist() == list(range(203)) and padded.tolist() == [0, 1, 2, *range(4, 204)]


BLOCKS, MATRIX, WEIGHTS = whole_numbers(6, SIDE, SIDE), whole_numbers(72, 4), whole_numbers(4, 4, 2)


@pytest.mark.parametrize(
    "operation, arguments, message",
    [
        (ops.row_wise_sum, (BLOCKS[:5], LAYOUT, SIDE), r"needs x of shape \(6, 16, 16\)"),
        (ops.row_wise_sum, (BLOCKS, LAYOUT, 12), "power of two"),
        (ops.row_wise_max, (BLOCKS.astype(int), LAYOUT, SIDE), "floating-point"),
        (ops.row_wise_add, (BLOCKS, LAYOUT, BLOCKS, SIDE), "y must have shape"),
        (
            partial(ops.row_wise_add, out=BLOCKS[1:]),
            (BLOCKS, LAYOUT, BLOCKS[:3], SIDE),
            "the shape and the type",
        ),
        (partial(ops.row_wise_add, out=BLOCKS), (BLOCKS, LAYOUT, BLOCKS[:3], SIDE), "share no memory"),
        (ops.to_sparse, (BLOCKS, LAYOUT[0], SIDE), "sparsity_layout must have 3 axes"),
        (ops.column_sum, ([[1.0]],), "NumPy array or a PyTorch tensor"),
        (ops.group_gemm, (MATRIX, WEIGHTS, STARTS[::-1]), "start at 0 and never decrease"),
        (ops.group_gemm, (MATRIX[:9], WEIGHTS, STARTS), "x has 9 rows"),
        (ops.group_gemm, (MATRIX, WEIGHTS, STARTS, np.array([0, 1, 2, 4])), "below 4"),
        (ops.compute_sm80_group_gemm_args, (MATRIX, WEIGHTS, MATRIX[:, :2], STARTS), "contiguous"),
        (ops.compute_padding_mapping, (STARTS, STARTS // 2), "at least as large"),
    ],
)
def test_wrong_input_is_refused(operation, arguments, message):
    with pytest.raises(ArgumentError, match=message):
        operation(*arguments)


@pytest.mark.outside
@pytest.mark.backends("cpu", "cuda")
def test_gradients(device):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    layout, starts, picks = (
        torch.tensor(array, device=device) for array in (LAYOUT, [0, 2, 2, 5], [1, 0, 1])
    )

    def sparse(dense):
        x = ops.to_sparse(dense, layout, 2)
        x = ops.row_wise_sub(x, layout, ops.row_wise_max(x, layout, 2, True)[0], 2).exp()
        return ops.to_dense(ops.row_wise_add(x, layout, ops.row_wise_sum(x, layout, 2)[0], 2), layout, 2)

    for function, shapes in [
        (sparse, [(2, 4, 6)]),
        (lambda x, w: ops.column_sum(ops.group_gemm(x, w, starts, picks).sin()), [(5, 3), (2, 3, 4)]),
        (lambda x, w: ops.group_gemm(x, w, starts, None, True), [(5, 3), (4, 4, 3)]),
    ]:
        inputs = [
            torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True) for shape in shapes
        ]
        assert torch.autograd.gradcheck(function, inputs, fast_mode=True)
