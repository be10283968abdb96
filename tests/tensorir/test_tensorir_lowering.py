"""Functions lowered as written or raised to tiles: the results, the shape of the code, and calls."""

import re

import numpy as np
import pytest
import tvm
from tensorir_support import ON_GPU, read, result, run, whole_numbers

import tilec


def nest(name, loops, kinds, statement, init=None):
    """A block in loops of the given extents, with the axes a, b, c and so on."""
    axes = "abcdefg"[: len(kinds)]
    variables = ", ".join(f"l{axis}" for axis in axes)
    lines = [f"for {variables} in T.grid({loops}):", f"  with T.sblock('{name}'):"]
    lines += [f"    {', '.join(axes)} = T.axis.remap('{kinds}', [{variables}])"]
    lines += [f"    with T.init(): {init}"] if init else []
    return "".join(f"\n  {line}" for line in [*lines, f"    {statement}"])


def function_of(parameters, *parts):
    return read(f"def f({parameters}):" + "".join(parts))


def product(m, n, k):
    return function_of(
        f"A: T.Buffer(({m}, {k})), B: T.Buffer(({k}, {n})), C: T.Buffer(({m}, {n}))",
        nest("C", f"{m}, {n}, {k}", "SSR", "C[a, b] += A[a, c] * B[c, b]", "C[a, b] = 0.0"),
    )


def row_sum(rows, columns):
    return function_of(
        f"X: T.Buffer(({rows}, {columns})), Y: T.Buffer({rows})",
        nest("Y", "X.shape[0], X.shape[1]", "SR", "Y[a] += X[a, b]", "Y[a] = 0.0"),
    )


def ir_of(function, target="llvm"):
    return tvm.compile(function, target).inspect_source("ir")


def launch_count(function, target="llvm"):
    return len(re.findall("^function", ir_of(function, target), re.MULTILINE))


# ---- As written ----


def test_a_product_scheduled_for_a_gpu(backend):
    s = tvm.s_tir.Schedule(product(40, 32, 20))
    i, j, k = s.get_loops("C")
    (by, vy, ty, yi), (bx, tx, xi) = s.split(i, [None, 2, 4, 2]), s.split(j, [None, 8, 2])
    k0, k1 = s.split(k, [None, 8])
    s.reorder(by, bx, vy, ty, tx, k0, k1, yi, xi)
    s.reverse_compute_at(s.cache_write("C", 0, "local"), tx)
    for loop, axis in zip(
        [by, bx, vy, ty, tx], "blockIdx.y blockIdx.x vthread threadIdx.y threadIdx.x".split()
    ):
        s.bind(loop, axis)
    for operand in range(2):
        s.compute_at(fetch := s.cache_read("C", operand, "shared"), k0)
        s.storage_align(fetch, 0, 0, 8, 1)
        _, y, x = s.split(s.fuse(*s.get_loops(fetch)[-2:]), [None, 4, 8])
        s.bind(y, "threadIdx.y")
        s.bind(x, "threadIdx.x")
    s.decompose_reduction("C", k0)
    a, b = whole_numbers(40, 20), whole_numbers(20, 32)
    np.testing.assert_array_equal(result(s.mod, (40, 32), a, b), a @ b)
    ptx = tvm.compile(s.mod, "cuda").inspect_source()
    assert ptx.count(".entry") == 1 and "%tid.y" in ptx and "ld.shared" in ptx and ".local" not in ptx


def test_a_product_scheduled_for_a_cpu(backend):
    s = tvm.s_tir.Schedule(product(12, 40, 9))
    i, j, k = s.get_loops("C")
    (i0, i1), (j0, j1) = s.split(i, [None, 4]), s.split(j, [None, 16])
    s.reorder(i0, j0, k, i1, j1)
    s.reverse_compute_at(s.cache_write("C", 0, "global"), j0)
    s.parallel(i0)
    s.vectorize(j1)
    s.decompose_reduction("C", k)
    a, b = whole_numbers(12, 9), whole_numbers(9, 40)
    np.testing.assert_array_equal(result(s.mod, (12, 40), a, b), a @ b)
    assert "program_id" in ir_of(s.mod) and "16xf32" in ir_of(s.mod) and "scratch" not in ir_of(s.mod)


@pytest.mark.parametrize("threads", [5, 32, 100])
def test_a_reduction_across_threads(backend, threads):
    s = tvm.s_tir.Schedule(row_sum(7, 230))
    rows, columns = s.get_loops("Y")
    for loop, axis in zip(s.split(rows, [None, 2]), ["blockIdx.x", "threadIdx.y"]):
        s.bind(loop, axis)
    s.bind(s.split(columns, [None, threads])[1], "threadIdx.x")
    x = whole_numbers(7, 230)
    np.testing.assert_array_equal(result(s.mod, 7, x), x.sum(1))
    assert "%tid.x" in tvm.compile(s.mod, "cuda").inspect_source()


def test_threads_that_each_sum_a_part_first(backend):
    s = tvm.s_tir.Schedule(row_sum(3, 200))
    partial = s.rfactor(s.split(s.get_loops("Y")[1], [None, 32])[1], 1)
    rows, steps, threads = s.get_loops(partial)
    s.reorder(threads, steps)
    s.reverse_compute_at("Y", threads)
    s.bind(rows, "blockIdx.x")
    s.bind(threads, "threadIdx.x")
    x = whole_numbers(3, 200)
    np.testing.assert_array_equal(result(s.mod, 3, x), x.sum(1))
    assert "%tid.x" in tvm.compile(s.mod, "cuda").inspect_source()


ARGMAX = """
def argmax(X: T.Buffer((5, 96)), Best: T.Buffer(5), Where: T.Buffer(5, "int32")):
    for i, k in T.grid(5, 96):
        with T.sblock("search"):
            r, c = T.axis.remap("SR", [i, k])
            with T.init():
                Where[r] = -1
                Best[r] = T.min_value("float32")
            where: T.let[T.int32] = T.Select(Best[r] >= X[r, c], Where[r], c)
            best: T.let[T.float32] = T.Select(Best[r] >= X[r, c], Best[r], X[r, c])
            Where[r] = where
            Best[r] = best
"""


@pytest.mark.parametrize("bound", [None, 0, 1])
def test_the_first_of_equal_maxima_wins(backend, bound):
    s = tvm.s_tir.Schedule(read(ARGMAX))
    if bound is not None:
        s.bind(s.split(s.get_loops("search")[1], [12, 8])[bound], "threadIdx.x")
    x, best = whole_numbers(5, 96), np.zeros(5, np.float32)
    np.testing.assert_array_equal(result(s.mod, 5, x, best, dtype=np.int32), x.argmax(1))
    np.testing.assert_array_equal(best, x.max(1))


@pytest.mark.parametrize(
    "kind",
    [
        "T.parallel(1, 64)",
        "T.vectorized(1, 64)",
        "T.thread_binding(1, 64, 'threadIdx.x')",
        "T.thread_binding(1, 64, 'blockIdx.x')",
    ],
)
def test_a_kind_that_would_change_the_result_is_not_followed(backend, kind):
    x = whole_numbers(64)
    wanted = x.cumsum()
    run(read(f"def f(X: T.Buffer(64)):\n for i in {kind}:\n  X[i] += X[i - 1]"), x)
    np.testing.assert_array_equal(x, wanted)


def test_threads_meet_at_barriers_round_a_loop(backend):
    function = read("""
        def rotate(X: T.Buffer(48), Y: T.Buffer(48)):
            S = T.alloc_buffer(48, scope="shared")
            for block in T.thread_binding(1, thread="blockIdx.x"):
                for t in T.thread_binding(48, thread="threadIdx.x"):
                    Y[t] = X[t]
                for step in range(5):
                    for t in T.thread_binding(48, thread="threadIdx.x"):
                        S[t] = Y[47 - t]
                    for t in T.thread_binding(24, thread="threadIdx.x"):
                        Y[2 * t], Y[2 * t + 1] = S[t], S[t + 24]
    """)
    x = wanted = np.arange(48, dtype=np.float32)
    for _ in range(5):
        wanted = wanted[::-1].reshape(2, 24).T.ravel()
    np.testing.assert_array_equal(result(function, 48, x), wanted)


def test_the_host_runs_a_loop_that_carries_values_between_launches(backend):
    function = read("""
        def smooth(X: T.Buffer(("n", 40))):
            for t in range(1, X.shape[0]):
                for i in T.parallel(40):
                    X[t, i] = X[t - 1, (i + 1) % 40] + t
    """)
    x = whole_numbers(6, 40)
    wanted = [np.roll(x[0], -t) + t * (t + 1) // 2 for t in range(6)]
    run(function, x)
    np.testing.assert_array_equal(x, wanted)
    assert "program_id" in ir_of(function)


@pytest.mark.parametrize("size", ["3000", "n"])
def test_a_temporary_of_any_size(backend, size):
    function = read(f"""
        def reverse(x: T.handle, y: T.handle):
            n = T.int32()
            X = T.match_buffer(x, (3, n))
            Y = T.match_buffer(y, (3, n))
            for i in T.parallel(3):
                Row = T.alloc_buffer({size}, scope="local")
                for j in range({size}):
                    Row[j] = X[i, j]
                for j in range({size}):
                    Y[i, j] = Row[{size} - 1 - j]
    """)
    x = whole_numbers(3, 3000)
    np.testing.assert_array_equal(result(function, (3, 3000), x), x[:, ::-1])


def test_an_init_runs_wherever_its_axes_are_at_their_start(backend):
    function = read("""
        def f(X: T.Buffer(12), Y: T.Buffer(1)):
            for k in range(12):
                with T.sblock("again"):
                    r = T.axis.reduce(5, k % 5)
                    with T.init():
                        Y[0] = 0.0
                    Y[0] += X[r]
    """)
    assert result(function, 1, np.arange(1, 13, dtype=np.float32)) == 1 + 2
    np.testing.assert_array_equal(result(row_sum('"m"', '"n"'), 3, np.zeros((3, 0), np.float32)), [77] * 3)


# ---- Raised ----


@pytest.mark.parametrize("dtype, wide", [("float32", "float32"), ("float16", "float32"), ("int8", "int32")])
def test_a_product_becomes_a_dot_with_its_neighbours_fused(backend, dtype, wide):
    function = function_of(
        f"A: T.Buffer((2, 'm', 37), '{dtype}'), B: T.Buffer((21, 37), '{dtype}'), Bias: T.Buffer(21, '{wide}'),"
        f"Y: T.Buffer((2, 'm', 21), '{wide}')",
        f"\n  P = T.sblock_alloc_buffer(Y.shape, '{wide}')",
        nest(
            "P",
            "*Y.shape, 37",
            "SSSR",
            f"P[a, b, c] += A[a, b, d].astype('{wide}') * B[c, d].astype('{wide}')",
            "P[a, b, c] = 0",
        ),
        nest("Y", "*Y.shape", "SSS", "Y[a, b, c] = T.max(P[a, b, c] + Bias[c], 0)"),
    )
    a, b, bias = (
        whole_numbers(2, 70, 37, dtype=dtype),
        whole_numbers(21, 37, dtype=dtype),
        whole_numbers(21, dtype=wide),
    )
    wanted = np.maximum(a.astype(wide) @ b.T.astype(wide) + bias, 0)
    np.testing.assert_array_equal(result(function, (2, 70, 21), a, b, bias, dtype=wide), wanted)
    assert " dot " in ir_of(function) and launch_count(function) == 1


@pytest.mark.parametrize(
    "body",
    [
        "C[i, j] = 1\n  for k in range(17): C[i, j] += A[i, k] * B[k, j]",
        "total = 1.0\n  for k in range(17): total += A[i, k] * B[k, j]\n  C[i, j] = total",
        "for k in range(17):\n   if k == 0: C[i, j] = 1\n   C[i, j] += A[i, k] * B[k, j]",
        "for k in range(17): C[i, j] += A[i, k] * B[k, j]\n  C[i, j] -= 76",
    ],
    ids=["set first", "variable", "if", "accumulate"],
)
@pytest.mark.backends("interp", "cuda")
def test_plain_loops_become_a_dot_too(backend, body):
    parameters = "A: T.Buffer((9, 17)), B: T.Buffer((17, 10)), C: T.Buffer((9, 10))"
    function = function_of(parameters, "\n for i, j in T.grid(9, 10):\n  " + body)
    a, b = whole_numbers(9, 17), whole_numbers(17, 10)
    np.testing.assert_array_equal(result(function, (9, 10), a, b), a @ b + 1)
    assert " dot " in ir_of(function)


@pytest.mark.parametrize("columns", ["50", "'n'"])
def test_softmax_is_one_kernel(backend, columns):
    function = function_of(
        f"X: T.Buffer((70, {columns})), Y: T.Buffer((70, {columns}))",
        "\n  M = T.sblock_alloc_buffer(70); E = T.sblock_alloc_buffer(X.shape); S = T.sblock_alloc_buffer(70)",
        nest("M", "*X.shape", "SR", "M[a] = T.max(M[a], X[a, b])", "M[a] = T.min_value('float32')"),
        nest("E", "*X.shape", "SS", "E[a, b] = T.exp(X[a, b] - M[a])"),
        nest("S", "*X.shape", "SR", "S[a] += E[a, b]", "S[a] = 0"),
        nest("Y", "*X.shape", "SS", "Y[a, b] = E[a, b] / S[a]"),
    )
    x = whole_numbers(70, 50) - 200
    weights = np.exp(x - x.max(1, keepdims=True))
    np.testing.assert_allclose(
        result(function, (70, 50), x), weights / weights.sum(1, keepdims=True), rtol=2e-6
    )
    assert launch_count(function) == 1 and (columns != "50" or ir_of(function).count("= load") == 1)


@pytest.mark.parametrize("statement, axes", [("Y[b] += X[a, b, c]", (0, 2)), ("Y[c] += X[a, b, c]", (0, 1))])
def test_a_long_reduction_with_few_outputs_is_split(backend, statement, axes):
    kinds = "RSR" if axes == (0, 2) else "RRS"
    function = function_of(
        "X: T.Buffer((4001, 9, 9)), Y: T.Buffer(9)",
        nest("Y", "*X.shape", kinds, statement, f"{statement[:4]} = 5"),
    )
    x = whole_numbers(4001, 9, 9)
    np.testing.assert_array_equal(result(function, 9, x), x.sum(axes) + 5)
    assert launch_count(function) == 2


def test_a_maximum_of_minus_infinities(backend):
    function = function_of(
        "X: T.Buffer((2, 9)), Y: T.Buffer(2)",
        nest("Y", "2, 9", "SR", "Y[a] = T.max(Y[a], X[a, b])", "Y[a] = -T.infinity('float32')"),
    )
    np.testing.assert_array_equal(result(function, 2, np.full((2, 9), -np.inf, np.float32)), [-np.inf] * 2)


def test_a_padded_convolution(backend):
    inside = "1 <= b <= 9 and 1 <= c <= 20"
    function = function_of(
        "X: T.Buffer((10, 9, 20)), W: T.Buffer((12, 10, 3, 3)), Y: T.Buffer((12, 9, 20))",
        "\n  P = T.sblock_alloc_buffer((10, 11, 22))",
        nest("P", "*P.shape", "SSS", f"P[a, b, c] = T.if_then_else({inside}, X[a, b - 1, c - 1], 0)"),
        nest(
            "Y",
            "*Y.shape, 10, 3, 3",
            "SSSRRR",
            "Y[a, b, c] += P[d, b + e, c + f] * W[a, d, e, f]",
            "Y[a, b, c] = 0",
        ),
    )
    x, w = whole_numbers(10, 9, 20), whole_numbers(12, 10, 3, 3)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, ((0, 0), (1, 1), (1, 1))), (3, 3), (1, 2))
    np.testing.assert_array_equal(
        result(function, (12, 9, 20), x, w), np.einsum("cyxij,fcij->fyx", windows, w)
    )


# ---- Calls ----


def test_tensors_may_overlap(backend):
    function = function_of("X: T.Buffer(40), Y: T.Buffer(40)", nest("Y", "40", "S", "Y[a] = X[39 - a] + 1"))
    for shift in [0] if ON_GPU else [0, 3]:
        memory = np.arange(43, dtype=np.float32)
        wanted = memory.copy()
        for i in range(40):
            wanted[shift + i] = wanted[39 - i] + 1
        x = memory[:40]
        run(function, x, memory[shift : shift + 40] if shift else x)
        np.testing.assert_array_equal(memory, wanted)


@pytest.mark.backends("cpu", "interp", "sim")
def test_strides_come_from_the_tensor(backend):
    function = function_of(
        "X: T.Buffer((5, 7), strides=('s', 't')), Y: T.Buffer((5, 7))",
        nest("Y", "5, 7", "SS", "Y[a, b] = X[a, b]"),
    )
    for x in (whole_numbers(7, 5).T, whole_numbers(10, 14)[::-2, ::2]):
        np.testing.assert_array_equal(result(function, (5, 7), x), x)


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (lambda x, y: (x, y), "takes 3 arguments, but 2 are given"),
        (lambda x, y: (x.astype(np.float64), y, 3), "'x' of f has dtype float64, but must have float32"),
        (lambda x, y: (x[0], y, 3), "'x' of f has a shape of rank 1, but must have one of rank 2"),
        (
            lambda x, y: (x, y[:2], 3),
            "'Y' of f has the wrong shape: 2 elements along axis 0, where Y needs 4",
        ),
        (lambda x, y: (x, y, 2), "'x' of f has the wrong shape: 3 elements along axis 1, where X needs 2"),
        (
            lambda x, y: (np.asfortranarray(x), y, 3),
            "'x' of f has the wrong strides: .* pass a contiguous tensor",
        ),
        (lambda x, y: (x, 1.0, 3), "'Y' of f must be a tensor of float32"),
        (lambda x, y: (x, y, 3.0), "'n' of f must be a number of type int32"),
        (lambda x, y: (x, y, 1 << 40), "'n' of f is 1099511627776, which does not fit in int32"),
    ],
)
def test_arguments_are_checked_before_anything_runs(arguments, cause):
    function = function_of(
        "x: T.handle, Y: T.Buffer(4), n: T.int32", "\n  X = T.match_buffer(x, (4, n))\n  Y[0] = 1"
    )
    y = np.zeros(4, np.float32)
    with pytest.raises(tilec.errors.ArgumentError, match=cause):
        tvm.compile(function, "llvm")(*arguments(whole_numbers(4, 3), y))
    assert not y.any()


def test_a_build_for_a_gpu_refuses_tensors_on_the_cpu():
    with pytest.raises(
        tilec.errors.ArgumentError, match="built for the GPU, but its tensors are on another device"
    ):
        tvm.build(row_sum(2, 3), target="cuda")(whole_numbers(2, 3), whole_numbers(2))
    with pytest.raises(ValueError, match="tilec has no target 'metal'"):
        tvm.build(row_sum(2, 3), target="metal")


def test_a_module_is_saved_loaded_and_timed(backend, tmp_path):
    target, device = ("cuda", tvm.cuda(0)) if backend in ("cuda", "sim") else ("llvm", tvm.cpu())
    module = tvm.IRModule(
        {"sum": row_sum(4, 9).with_attr("global_symbol", "total"), "product": product(2, 2, 2)}
    )
    tvm.compile(module, tvm.target.Target(target)).export_library(tmp_path / "module.so")
    loaded = tvm.runtime.load_module(tmp_path / "module.so")
    x, y = tvm.nd.array(whole_numbers(4, 9), device), tvm.runtime.empty((4,), "float32", device)
    assert len(loaded.time_evaluator("total", device, number=2, repeat=3)(x, y).results) == 3
    np.testing.assert_array_equal(y.numpy(), x.numpy().sum(1))
    (tmp_path / "other.so").write_bytes(b"\x7fELF")
    with pytest.raises(ValueError, match="was not written by export_library"):
        tvm.runtime.load_module(tmp_path / "other.so")
