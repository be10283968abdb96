"""TensorIR functions with no schedule, as a first draft would write them. TVM itself reads this file too."""

from tvm.script import tirx as T

N = 2048
ROWS, COLUMNS = 4096, 4096


@T.prim_func(s_tir=True)
def product(A: T.Buffer((N, N), "float32"), B: T.Buffer((N, N), "float32"), C: T.Buffer((N, N), "float32")):
    for i, j, k in T.grid(N, N, N):
        with T.sblock("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                C[vi, vj] = T.float32(0)
            C[vi, vj] = C[vi, vj] + A[vi, vk] * B[vk, vj]


@T.prim_func(s_tir=True)
def product_bias_relu(
    A: T.Buffer((N, N), "float32"),
    B: T.Buffer((N, N), "float32"),
    Bias: T.Buffer((N,), "float32"),
    Y: T.Buffer((N, N), "float32"),
):
    C = T.sblock_alloc_buffer((N, N), "float32")
    for i, j, k in T.grid(N, N, N):
        with T.sblock("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                C[vi, vj] = T.float32(0)
            C[vi, vj] = C[vi, vj] + A[vi, vk] * B[vk, vj]
    for i, j in T.grid(N, N):
        with T.sblock("Y"):
            vi, vj = T.axis.remap("SS", [i, j])
            Y[vi, vj] = T.max(C[vi, vj] + Bias[vj], T.float32(0))


@T.prim_func(s_tir=True)
def row_sum(X: T.Buffer((ROWS, COLUMNS), "float32"), Y: T.Buffer((ROWS,), "float32")):
    for i, k in T.grid(ROWS, COLUMNS):
        with T.sblock("Y"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                Y[vi] = T.float32(0)
            Y[vi] = Y[vi] + X[vi, vk]


@T.prim_func(s_tir=True)
def sum_of_squares(X: T.Buffer((16, 1024, 1024), "float32"), Y: T.Buffer((16,), "float32")):
    for b, i, j in T.grid(16, 1024, 1024):
        with T.sblock("Y"):
            vb, vi, vj = T.axis.remap("SRR", [b, i, j])
            with T.init():
                Y[vb] = T.float32(0)
            Y[vb] = Y[vb] + X[vb, vi, vj] * X[vb, vi, vj]


@T.prim_func(s_tir=True)
def softmax(X: T.Buffer((ROWS, COLUMNS), "float32"), Y: T.Buffer((ROWS, COLUMNS), "float32")):
    Peak = T.sblock_alloc_buffer((ROWS,), "float32")
    Weight = T.sblock_alloc_buffer((ROWS, COLUMNS), "float32")
    Total = T.sblock_alloc_buffer((ROWS,), "float32")
    for i, k in T.grid(ROWS, COLUMNS):
        with T.sblock("peak"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                Peak[vi] = T.min_value("float32")
            Peak[vi] = T.max(Peak[vi], X[vi, vk])
    for i, j in T.grid(ROWS, COLUMNS):
        with T.sblock("weight"):
            vi, vj = T.axis.remap("SS", [i, j])
            Weight[vi, vj] = T.exp(X[vi, vj] - Peak[vi])
    for i, k in T.grid(ROWS, COLUMNS):
        with T.sblock("total"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                Total[vi] = T.float32(0)
            Total[vi] = Total[vi] + Weight[vi, vk]
    for i, j in T.grid(ROWS, COLUMNS):
        with T.sblock("Y"):
            vi, vj = T.axis.remap("SS", [i, j])
            Y[vi, vj] = Weight[vi, vj] / Total[vi]


@T.prim_func(s_tir=True)
def layer_norm(
    X: T.Buffer((ROWS, COLUMNS), "float32"),
    Gain: T.Buffer((COLUMNS,), "float32"),
    Shift: T.Buffer((COLUMNS,), "float32"),
    Y: T.Buffer((ROWS, COLUMNS), "float32"),
):
    Sum = T.sblock_alloc_buffer((ROWS,), "float32")
    Spread = T.sblock_alloc_buffer((ROWS,), "float32")
    for i, k in T.grid(ROWS, COLUMNS):
        with T.sblock("sum"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                Sum[vi] = T.float32(0)
            Sum[vi] = Sum[vi] + X[vi, vk]
    for i, k in T.grid(ROWS, COLUMNS):
        with T.sblock("spread"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                Spread[vi] = T.float32(0)
            Spread[vi] = Spread[vi] + (X[vi, vk] - Sum[vi] / COLUMNS) * (X[vi, vk] - Sum[vi] / COLUMNS)
    for i, j in T.grid(ROWS, COLUMNS):
        with T.sblock("Y"):
            vi, vj = T.axis.remap("SS", [i, j])
            Y[vi, vj] = (X[vi, vj] - Sum[vi] / COLUMNS) * T.rsqrt(Spread[vi] / COLUMNS + 1e-5) * Gain[
                vj
            ] + Shift[vj]


# The shapes of each function's arguments. The last is its output.
SHAPES = {
    "product": [(N, N)] * 3,
    "product_bias_relu": [(N, N), (N, N), (N,), (N, N)],
    "row_sum": [(ROWS, COLUMNS), (ROWS,)],
    "sum_of_squares": [(16, 1024, 1024), (16,)],
    "softmax": [(ROWS, COLUMNS)] * 2,
    "layer_norm": [(ROWS, COLUMNS), (COLUMNS,), (COLUMNS,), (ROWS, COLUMNS)],
}
