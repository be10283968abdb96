"""What each primitive makes, and what it refuses. Results are checked at large in test_tensorir_random.py."""

import numpy as np
import pytest
import tvm
from tensorir_support import read, result, whole_numbers

DENSE = """
def dense(X: T.Buffer((12, 20)), W: T.Buffer((20, 8)), Y: T.Buffer((12, 8))):
    D = T.sblock_alloc_buffer((12, 20))
    P = T.sblock_alloc_buffer((12, 8))
    for i, k in T.grid(12, 20):
        with T.sblock("double"):
            r, d = T.axis.remap("SS", [i, k])
            D[r, d] = X[r, d] * 2.0
    for i, j, k in T.grid(12, 8, 20):
        with T.sblock("product"):
            r, c, d = T.axis.remap("SSR", [i, j, k])
            with T.init():
                P[r, c] = 0.0
            P[r, c] += D[r, d] * W[d, c]
    for i, j in T.grid(12, 8):
        with T.sblock("clip"):
            r, c = T.axis.remap("SS", [i, j])
            Y[r, c] = T.max(P[r, c], 0.0)
"""
X, W = whole_numbers(12, 20), whole_numbers(20, 8)


def names_for(text):
    """What steps may use: the schedule s, and the loops i, j and k of the product."""
    s = tvm.s_tir.Schedule(read(text))
    return {"s": s, **dict(zip("ijk", s.get_loops("product")))}


def scheduled(steps, text=DENSE):
    exec(steps, names := names_for(text))
    return names["s"]


@pytest.mark.parametrize(
    "steps, lines",
    [
        ("s.split(k, [None, 8])", ["k_0, k_1 in T.grid(12, 8, 3, 8)", "T.where(k_0 * 8 + k_1 < 20)"]),
        ("s.fuse(i, j)", ["T.axis.spatial(12, i_j_fused // 8)", "T.axis.spatial(8, i_j_fused % 8)"]),
        ("s.fuse(*s.split(j, [2, 4]))", ['T.axis.remap("SSR", [i, j_0_j_1_fused, k])']),
        ("s.reorder(k, i)", ["for k, j, i in T.grid(20, 8, 12)"]),
        ("s.parallel(i); s.vectorize(j); s.unroll(k)", ["T.parallel(12)", "T.vectorized(8)", "T.unroll(20)"]),
        ("s.bind(k, 'threadIdx.y')", ['T.thread_binding(20, thread="threadIdx.y")']),
        (
            "s.cache_read('product', 'W', 'shared')",
            ["W_shared[v0, v1] = W[v0, v1]", "D[r, d] * W_shared[d, c]"],
        ),
        ("s.cache_write('clip', 0, 'local')", ["Y_local[r, c] = T.max", "Y[v0, v1] = Y_local[v0, v1]"]),
        ("s.compute_at('double', s.split(k, [5, 4])[0])", ["d = T.axis.spatial(20, k_0 * 4 + ax0)"]),
        (
            "s.reverse_compute_at('clip', s.split(i, [None, 5])[0])",
            ["T.grid(5, 8)", "T.where(i_0 * 5 + ax0 < 12)"],
        ),
        ("s.compute_inline('double')", ["X[r, d] * T.float32(2.0) * W[d, c]", "T.reads(X[r, d], W[d, c])"]),
        ("s.reverse_compute_inline(s.cache_write('clip', 0, 'local'))", ["Y[r, c] = T.max(P[r, c]"]),
        (
            "s.rfactor(s.split(k, [5, 4])[1], -1)",
            ["P_rf = T.sblock_alloc_buffer((12, 8, 4)", "+ P_rf[r, c, vk_1]"],
        ),
        ("s.rfactor(s.split(k, [9, 4])[0], 0)", ["T.where(k_0 * 4 + k_1 < 20)", "T.where(k_0 * 4 < 20)"]),
        (
            "s.decompose_reduction('product', j)",
            ["for j_init in range(8)", '"product_init"', '"product_update"'],
        ),
        ("s.blockize(s.split(k, [5, 4])[1])", ["T.reads(D[r_o, d_o * 4:d_o * 4 + 4]", '"product_init"']),
        ("s.blockize(['double', 'product'])", ['T.sblock("outer_double_product_")']),
        ("s.set_scope('double', 0, 'shared')", ['(12, 20), "float32", scope="shared"']),
        ("s.storage_align('double', 0, 0, 8, 1)", ['"buffer_dim_align": [[0, 0, 8, 1]]']),
    ],
)
@pytest.mark.backends("sim", "cuda")
def test_a_step_and_its_trace(backend, steps, lines):
    s = scheduled(steps)
    assert [line for line in lines if line not in s.mod.script()] == []
    np.testing.assert_array_equal(result(s.mod, (12, 8), X, W), np.maximum(2 * X @ W, 0))
    again = tvm.s_tir.Schedule(read(DENSE))
    s.trace.apply_to_schedule(again)
    tvm.ir.assert_structural_equal(again.mod, s.mod)


@pytest.mark.parametrize(
    "before, step, cause",
    [
        ("", "s.get_block('sum')", "no block is named 'sum'"),
        ("", "s.split(k, [3, 6])", "loop k has 20 iterations, but the factors cover only 18"),
        ("", "s.split(k, [None, None])", "at most one can be None"),
        ("s.bind(i, 'blockIdx.x')", "s.split(i, [3, 4])", "loop i is bound to a thread"),
        ("s.split(i, [3, 4])", "s.unroll(i)", "an earlier step has removed this loop"),
        ("", "s.fuse(i, k)", "loop k is not the only child of loop i"),
        ("", "s.reorder(i, i)", "loop i is named twice"),
        ("s.compute_at('double', i)", "s.reorder(j, i)", "not one unbranched chain"),
        ("", "s.parallel(k)", "loop k feeds d of block 'product', which is not a spatial axis"),
        ("", "s.bind(k, 'blockIdx.x')", "not a spatial axis"),
        ("s.decompose_reduction('product', k)", "s.vectorize(j)", "loop j is not compact"),
        ("", "s.cache_read('product', 2, 'local')", "reads 2 buffers, and 2 is not one of them"),
        ("", "s.cache_write('product', 0, 'attic')", "'attic' is not a storage scope"),
        (
            "s.decompose_reduction('product', k)",
            "s.cache_write('product_update', 0, 'local')",
            "not the only writer",
        ),
        ("", "s.compute_at('clip', j)", "block 'clip' is an output block"),
        ("", "s.compute_at('product', j)", "loop j is an ancestor of block 'product' already"),
        ("", "s.compute_at('double', s.get_loops('clip')[0])", "block 'product' is outside loop i"),
        ("", "s.compute_inline('product')", "not a complete block: its axis d is not spatial"),
        ("", "s.reverse_compute_inline('clip')", "block 'product' is not a complete block"),
        ("", "s.rfactor(j, 0)", "loop j feeds a spatial axis"),
        ("", "s.rfactor(k, 3)", "factor_axis must be from -3 to 2"),
        ("s.fuse(j, k)", "s.rfactor(s.get_loops('product')[1], 0)", "feeds a spatial axis"),
        ("s.reorder(k, j)", "s.decompose_reduction('product', j)", "the init would run again"),
        ("s.split(k, [None, 8])", "s.blockize(s.get_loops('product')[-1])", "does not divide"),
        ("", "s.set_scope('clip', 0, 'local')", "Y, which is a parameter or a view"),
        ("", "s.storage_align('double', 0, 2, 8, 1)", "no axis 2"),
    ],
)
def test_a_refusal_says_why_and_changes_nothing(before, step, cause):
    exec(before, names := names_for(DENSE))
    script = names["s"].mod.script()
    with pytest.raises(tvm.s_tir.ScheduleError, match=cause):
        exec(step, names)
    assert names["s"].mod.script() == script


def test_a_refusal_points_at_the_loop():
    with pytest.raises(tvm.s_tir.ScheduleError, match=r"<script>:9:34: .*\n.*T.grid\(12, 8, 20\):\n +\^~$"):
        scheduled("s.parallel(k)")


@pytest.mark.parametrize("update, init", [("P[r, c] -= ", "0.0"), ("P[r, c] += ", "1.0")])
def test_rfactor_needs_a_known_reducer_and_its_identity(update, init):
    with pytest.raises(tvm.s_tir.ScheduleError, match="reducer"):
        scheduled("s.rfactor(k, 0)", DENSE.replace("P[r, c] += ", update).replace("] = 0.0", f"] = {init}"))


def test_a_consumer_does_not_move_to_where_its_inputs_are_not_ready():
    stencil = DENSE.replace("T.max(P[r, c], 0.0)", "P[r, c] + P[(r + 1) % 12, c]")
    with pytest.raises(
        tvm.s_tir.ScheduleError, match="would read parts of P that an iteration of loop i does not"
    ):
        scheduled("s.reverse_compute_at('clip', i)", stencil)


def test_loops_that_carry_values_keep_their_order():
    skewed = DENSE.replace("P[r, c] += D[r, d]", "P[r, c] += P[(r + 1) % 12, (c + 7) % 8] * D[r, d]")
    with pytest.raises(tvm.s_tir.ScheduleError, match="carries values through P"):
        scheduled("s.reorder(j, i)", skewed)


@pytest.mark.parametrize("store", ["Y[r, c] += P[r, c]", "if c % 2 == 0: Y[r, c] = 77 + P[r, c]"])
def test_cache_write_keeps_the_values_that_it_does_not_set(store):
    s = scheduled("s.cache_write('clip', 0, 'local')", DENSE.replace("Y[r, c] = T.max(P[r, c], 0.0)", store))
    wanted = 77 + 2 * X @ W * (1 if "+=" in store else np.arange(8) % 2 == 0)
    np.testing.assert_array_equal(result(s.mod, (12, 8), X, W), wanted)


def test_tensorize_swaps_in_a_body_over_views(backend):
    header = (
        "def f(A: T.Buffer(4, offset_factor=1), B: T.Buffer((4, 1), strides=('s', 't')), C: T.Buffer(())):\n"
    )
    description = read(
        header
        + " for k in range(4):\n  with T.sblock('dot'):\n   d = T.axis.R(4, k)\n   C[()] += A[d] * B[d, 0]"
    )
    implementation = read(
        header + " C[()] += (A[0] * B[0, 0] + A[1] * B[1, 0]) + (A[2] * B[2, 0] + A[3] * B[3, 0])"
    )
    tvm.s_tir.TensorIntrin.register("dot4", description, implementation, override=True)
    s = scheduled("s.tensorize(s.split(k, [5, 4])[1], 'dot4')")
    assert "A = T.match_buffer(D[r_o, d_o * 4:d_o * 4 + 4], (4,)" in s.mod.script()
    np.testing.assert_array_equal(result(s.mod, (12, 8), X, W), np.maximum(2 * X @ W, 0))
    with pytest.raises(
        tvm.s_tir.ScheduleError, match="does not match the description of 'dot4': extents differ"
    ):
        scheduled("s.tensorize(s.split(k, [4, 5])[1], 'dot4')")
    with pytest.raises(ValueError, match="no intrinsic is registered as 'dot5'"):
        scheduled("s.tensorize(k, 'dot5')")
