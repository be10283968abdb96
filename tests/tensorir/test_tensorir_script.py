"""Reading, printing and comparing TVMScript, and what its numbers mean."""

import dataclasses
import math

import numpy as np
import pytest
import tvm
from tensorir_support import read, result, run, whole_numbers
from tvm.script import ir as I
from tvm.script import tirx as T

import tilec

OLD = """
def column_peaks(x: T.handle, y: T.handle) -> None:
    X = T.match_buffer(x, [6, 10])
    Y = T.match_buffer(y, [10])
    with T.block([10, T.reduce_axis(0, 6)], "peak") as [c, r]:
        with T.init():
            Y[c] = T.min_value("float32")
        Y[c] = T.max(Y[c], X[r, c])
"""
MIDDLE = """
@T.prim_func
def column_peaks(X: T.Buffer[(6, 10), "float32"], Y: T.Buffer[(10,), "float32"]):
    for column, row in T.grid(10, 6):
        with T.block("peak"):
            c, r = T.axis.remap("SR", [column, row])
            with T.init():
                Y[c] = T.min_value("float32")
            Y[c] = T.max(Y[c], X[r, c])
"""
CURRENT = """
@T.prim_func(s_tir=True)
def other_name(P: T.Buffer((6, 10), "float32"), Q: T.Buffer(10)):
    with T.sblock("root"):
        for a in range(10):
            for b in T.serial(0, 6):
                with T.sblock("top"):
                    u = T.axis.spatial(10, a)
                    v = T.axis.R((0, 6), b)
                    T.reads(P[v, u])
                    T.writes([Q[u]])
                    with T.init():
                        Q[u] = T.min_value("float32")
                    Q[u] = T.max(Q[u], P[v, u])
"""
EVERYTHING = """
def everything(x: T.handle, Y: T.Buffer((4, 8), "float16", align=16), scale: T.float64):
    T.func_attr({"tir.noalias": True, "notes": ["a", 1.5]})
    n, step = T.int64(), T.int32()
    X = T.match_buffer(x, (n, 8), "int8", strides=(step, 1), offset_factor=4)
    S = T.sblock_alloc_buffer((4, 8), "float16", scope="shared.dyn")
    for i in T.thread_binding(1, 4, thread="blockIdx.x", annotations={"hint": 3}):
        with T.sblock("row"):
            r = T.axis.opaque((1, 4), i)
            T.where(i != 2 and not (i > n))
            T.sblock_attr({"mark": "x"})
            Row = T.match_buffer(S[r, 0:8], (8,), "float16", scope="shared.dyn")
            count = 0
            while count < 8:
                wide: T.let[T.int64] = (X[r % n, count] << 2) - -3 ^ ~count
                if wide > 0 or count == 1:
                    Row[count] = T.exp(wide.astype("float32")) * T.float16(0.1) - T.float32("inf")
                else:
                    assert scale >= 0.0, "a \\"sign\\""
                    Row[count] = T.Select(T.isnan(scale), T.truncmod(wide, 3), T.reinterpret("int64", scale))
                count += 1
            for c in T.vectorized(8):
                Y[r, c] = T.if_then_else(c < 7, Row[c + 1], Row[0] / (Row[1] - (Row[2] - Row[3])))
"""


def test_the_three_dialects_read_into_one_tree():
    tvm.ir.assert_structural_equal(read(OLD), read(MIDDLE))
    tvm.ir.assert_structural_equal(read(OLD), read(CURRENT))


@pytest.mark.parametrize(
    "old, new, difference",
    [
        ("range(10)", "range(9)", "extents differ"),
        ("range(10)", "T.unroll(10)", "statements differ"),
        ("T.max(", "T.min(", "values differ"),
        ("T.axis.R(", "T.axis.scan(", "kinds of axes differ"),
        ("(10, a)", "(10, 9 - a)", "bindings differ"),
        ("T.reads(P[v, u])", "T.reads(P[0:6, u])", "regions that block 'top' reads differ"),
    ],
)
def test_a_difference_is_named(old, new, difference):
    with pytest.raises(ValueError, match=difference):
        tvm.ir.assert_structural_equal(read(CURRENT), read(CURRENT.replace(old, new)))


@pytest.mark.parametrize("text", [OLD, CURRENT, EVERYTHING], ids=["old", "current", "everything"])
def test_printing_then_reading_gives_the_same(text):
    function = read(text)
    again = read(function.script())
    tvm.ir.assert_structural_equal(again, function)
    assert again.script() == function.script()


def test_outside_names_helpers_and_macros(backend):
    settings = dataclasses.make_dataclass("Settings", ["shape", "dtype"])((3, 5), "int32")
    offsets = {"left": 10}

    def mirrored(index, extent):
        return extent - 1 - index

    @T.inline
    def put(buffer, row, column, value):
        buffer[row, column] = value + offsets["left"]

    @I.ir_module
    class Module:
        @T.prim_func(s_tir=True)
        def flip(X: T.Buffer(settings.shape, settings.dtype), Y: T.Buffer(settings.shape, settings.dtype)):
            for i, j in T.grid(*settings.shape):
                put(Y, i, mirrored(j, X.shape[1]), X[i, j])

    x = whole_numbers(3, 5, dtype=np.int32)
    np.testing.assert_array_equal(result(Module, (3, 5), x, dtype=np.int32), x[:, ::-1] + 10)


def test_sizes_come_from_shapes_and_can_be_fixed(backend):
    function = read("""
        def differences(X: T.Buffer(("n + 1",), "float32"), Y: T.Buffer(("n",), "float32")):
            for i in range(Y.shape[0]):
                Y[i] = X[i + 1] - X[i]
    """)
    for count in (0, 1, 70):
        x = whole_numbers(count + 1)
        np.testing.assert_array_equal(result(function, count, x), np.diff(x))
    fixed = function.specialize({function.params[1]: T.Buffer((70,))})
    assert 'X: T.Buffer((T.int64(71),), "float32")' in fixed.script()
    np.testing.assert_array_equal(result(fixed, 70, x), np.diff(x))


def test_integer_division_rounds_as_it_is_asked_to(backend):
    function = read("""
        def divide(A: T.Buffer(6, "int32"), B: T.Buffer(6, "int32"), Y: T.Buffer((7, 6), "int32")):
            for i in range(6):
                Y[0, i], Y[1, i] = A[i] // B[i], A[i] % B[i]
                Y[2, i], Y[3, i] = T.truncdiv(A[i], B[i]), T.truncmod(A[i], B[i])
                Y[4, i], Y[5, i] = A[i] // 4, (i - 3) % 3
                Y[6, i] = T.Cast("int32", A[i] * 0.5)
    """)
    a, b = np.int32([-7, 7, -7, 7, -8, 0]), np.int32([2, -2, -2, 2, 4, 5])
    wanted = [a // b, a % b, np.trunc(a / b), np.fmod(a, b), a // 4, np.arange(6) % 3, np.trunc(a / 2)]
    np.testing.assert_array_equal(result(function, (7, 6), a, b, dtype=np.int32), wanted)


def test_literals_are_promoted_like_any_operand(backend):
    function = read("""
        def promote(H: T.Buffer(1, "float16"), B: T.Buffer(1, "int8"), Y: T.Buffer(4, "float32")):
            Y[0], Y[1], Y[2] = H[0] * 2, H[0] * 2.0, B[0] + 1
            Y[3] = T.Select(H[0] == 60001, 1, 0)
    """)
    got = result(function, 4, np.float16([60000]), np.int8([127]))
    np.testing.assert_array_equal(got, [np.inf, 120000, 128, 1])


def test_mathematics(backend):
    names = "exp log sqrt rsqrt tanh erf sigmoid sin floor abs".split()
    lines = "".join(f"\n        Y[{row}, i] = T.{name}(X[i])" for row, name in enumerate(names))
    function = read(
        f"def f(X: T.Buffer(9), Y: T.Buffer((11, 9))):\n    for i in range(9):{lines}\n        Y[10, i] = T.pow(X[i], 3)"
    )
    x = np.linspace(0.1, 3, 9, dtype=np.float32)
    erf = np.vectorize(math.erf)
    wanted = [
        np.exp(x),
        np.log(x),
        x**0.5,
        x**-0.5,
        np.tanh(x),
        erf(x),
        1 / (1 + np.exp(-x)),
        np.sin(x),
        x // 1,
        x,
        x**3,
    ]
    np.testing.assert_allclose(result(function, (11, 9), x), wanted, rtol=2e-6)


def test_variables_steps_break_and_continue(backend):
    function = read("""
        def search(X: T.Buffer((4, 20), "int32"), Y: T.Buffer((4, 2), "int32")):
            for row in range(4):
                total = 0
                for i in range(1, 20, 2):
                    if X[row, i] == 0:
                        continue
                    if X[row, i] == 3:
                        break
                    total += X[row, i]
                steps = 0
                while True:
                    steps += 1
                    if steps * steps > row * 9:
                        break
                Y[row, 0], Y[row, 1] = total, steps
    """)
    x = whole_numbers(4, 20, dtype=np.int32)
    totals = [sum(row[: [*row, 3].index(3)]) for row in x[:, 1::2].tolist()]
    np.testing.assert_array_equal(result(function, (4, 2), x, dtype=np.int32).T, [totals, [1, 4, 5, 6]])


@pytest.mark.backends("cpu", "interp", "sim")
def test_an_assertion_stops_the_call(backend):
    function = read('def f(X: T.Buffer(4)):\n    for i in range(4):\n        assert X[i] < 2, "too large"')
    run(function, np.float32([0, 1, 1, 1]))
    with pytest.raises(tilec.errors.KernelError, match="too large"):
        run(function, np.float32([0, 1, 2, 1]))


@pytest.mark.parametrize(
    "body, cause",
    [
        ("X[0] = 1", "X has rank 2, but 1 index is given"),
        ("X[0, 0] = missing", "'missing' is not defined"),
        ("X[0, 0] = n / 2", "'/' on two integers is ambiguous"),
        ("X[0.5, 0] = 1", "expected an integer here"),
        ("for i in [1, 2]: X[i, 0] = 1", "a loop runs over range"),
        ("for i in range(4): T.where(i < 2)", "T.where belongs directly in a block"),
        ("for i in T.thread_binding(4, thread='warp'): pass", "'warp' is not a thread axis"),
        ("Y = T.alloc_buffer((4,), 'float32x4')", "does not support the dtype 'float32x4'"),
        ("Y = T.match_buffer(X[0, 0:8], (4,))", "the region has 8 elements, but the view has 4"),
        (
            "for i, j in T.grid(4, 9): X[i, j] = 1",
            "axis 1 of X its index runs from 0 to 8, but .* from 0 to 7",
        ),
        (
            "for i in range(4): X[i - 1, 0] = 1",
            "out of bounds: along axis 0 of X its index runs from -1 to 2",
        ),
        ("for i in range(4): X[0, i * i] = 1", "axis 1 of X its index runs from 0 to 9"),
        ("for i, j in T.grid(3, 2): X[0, 2 * i - 3 * j] = 1", "axis 1 of X its index runs from -3 to 4"),
        ("m = T.int32(); X[0, 0] = m", "nothing gives 'm' a value"),
        ("T.evaluate(T.call_extern('int32', 'f', X.data))", "T.call_extern, but cannot run it"),
        ("return 1", "does not support 'return'"),
    ],
)
def test_a_wrong_function_is_refused_at_its_place(body, cause):
    with pytest.raises(tilec.CompilationError, match=f"<script>:2:[0-9]+: error: .*{cause}"):
        tvm.compile(read(f"def f(X: T.Buffer((4, 8)), n: T.int32):\n    {body}"))


def test_an_access_that_may_not_run_is_not_out_of_bounds():
    function = read("""
        def shift(X: T.Buffer(8), Y: T.Buffer(8)):
            for i in range(9):
                if i < 8:
                    Y[i] = T.if_then_else(i > 0, X[i - 1], 0.0)
    """)
    np.testing.assert_array_equal(
        result(function, 8, np.arange(8, dtype=np.float32)), [0, 0, 1, 2, 3, 4, 5, 6]
    )


def test_an_old_block_needs_a_loop_for_each_axis_or_none():
    with pytest.raises(tilec.CompilationError, match="a block of 2 axes and no T.bind .* but has 1"):
        read(
            "def f(X: T.Buffer((4, 4))):\n for i in range(4):\n  with T.block([4, 4]) as [a, b]:\n   X[a, b] = 0.0"
        )
