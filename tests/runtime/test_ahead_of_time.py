"""`tilec build`: its output is compiled here as a user would, and called through ctypes."""

import ctypes
import os
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest
from runtime_support import PACKAGE_FOLDER, PROGRAM, run

SOURCE = """import triton
import triton.language as tl

@triton.jit
def gather(out, x, stride, n, scale, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i * stride, i < n) * scale + BLOCK, i < n)

@triton.jit
def square(out, x, int, B: tl.constexpr):
    at = tl.program_id(0) * B * B + tl.arange(0, B)[:, None] * B + tl.arange(0, B)[None, :]
    tile = tl.load(x + at)
    assert int + 1 > int, "wrapped"
    tl.store(out + at, tl.dot(tile, tile))
"""

GATHER = ["k.py", "--kernel", "gather", "out=fp32[]", "x=fp32[]", "stride=1", "n=1024", "scale=1.0"]
FUNCTIONS = [
    *GATHER, "BLOCK=16", "--grid", "cdiv(n, BLOCK)", "--when", "n < 100 and not n == 7",
    "--also", "BLOCK=64", "--when", "10 <= n < 5000",
    "--next", "k.py", "--kernel", "square", "fp32[]", "fp16[]", "2", "B=16", "--grid", "tiles", "--debug",
]  # fmt: skip

OK, NO_VERSION, BAD_GRID, SMALL_SCRATCH, ASSERTION, NO_DEVICE = range(6)
Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int)
Parallel = ctypes.CFUNCTYPE(None, ctypes.c_void_p, Task, ctypes.c_void_p, ctypes.c_int)


class Run(ctypes.Structure):
    _fields_ = [
        ("scratch", ctypes.c_void_p),
        ("scratch_size", ctypes.c_size_t),
        ("stream", ctypes.c_void_p),
        ("parallel", Parallel),
        ("user", ctypes.c_void_p),
        ("thread_count", ctypes.c_int),
    ]


@Parallel
def in_threads(user, task, state, count):
    threads = [threading.Thread(target=task, args=(state, i)) for i in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def build(folder, *words):
    (folder / "k.py").write_text(SOURCE)
    run(PROGRAM, "build", "--output", "k", *words, cwd=folder)
    return (folder / "k.c").read_text(), (folder / "k.h").read_text()


def load(folder, compiler):
    flags = ["-std=c11", "-O2", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
    run(compiler, *flags, "k.c", "-o", "k.so", "-lm", "-ldl", cwd=folder)
    return ctypes.CDLL(str(folder / "k.so"))


@pytest.fixture(
    scope="module",
    params=[("cc", "avx512,avx2,portable"), ("clang", "avx2,portable"), ("cc", "portable")],
    ids=str,
)
def built(request, tmp_path_factory):
    compiler, targets = request.param
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    folder = tmp_path_factory.mktemp("built")
    build(folder, *FUNCTIONS, "--target", targets)
    return load(folder, compiler)


def address(array):
    return ctypes.c_void_p(array.ctypes.data)


def gather(library, out, x, stride, n):
    scratch = np.empty(1 << 16, np.uint8)
    how = Run(scratch.ctypes.data, len(scratch))
    return library.gather(ctypes.byref(how), address(out), address(x), stride, n, ctypes.c_float(2))


@pytest.mark.parametrize(
    ("offset", "stride", "n"), [(0, 1, 96), (0, 1, 1024), (1, 1, 1024), (0, 3, 1001), (3, -1, 4)]
)
def test_any_arguments_get_the_first_version_whose_condition_holds(built, offset, stride, n):
    x, out = np.arange(4000, dtype=np.float32), np.zeros(2000, np.float32)
    assert gather(built, out[offset:], x[offset:], stride, n) == OK
    want = np.zeros_like(out)
    want[offset : offset + n] = 2 * x[offset + stride * np.arange(n)] + (16 if n < 100 else 64)
    np.testing.assert_array_equal(out, want)


def test_in_place(built):
    x = np.arange(160, dtype=np.float32)
    assert gather(built, x, x, 1, 160) == OK
    np.testing.assert_array_equal(x, 2 * np.arange(160) + 64)


def test_what_cannot_run_says_why(built):
    x = np.zeros(16, np.float32)
    assert [gather(built, x, x, 1, n) for n in (0, 7, 5000, -100)] == [OK, NO_VERSION, NO_VERSION, BAD_GRID]


def test_the_caller_gives_threads_and_scratch(built):
    x = np.random.default_rng(0).integers(-3, 4, (50, 16, 16)).astype(np.float16)
    out = np.zeros(x.shape, np.float32)
    how = Run(parallel=in_threads, thread_count=3)
    arguments = [ctypes.byref(how), address(out), address(x), 5, ctypes.c_int64(len(x))]
    built.square_scratch_size.restype = ctypes.c_size_t
    size = built.square_scratch_size(*arguments)
    scratch = np.full(size + 2, 77, np.uint8)
    how.scratch, how.scratch_size = scratch.ctypes.data + 1, size - 1
    assert built.square(*arguments) == SMALL_SCRATCH
    how.scratch_size = size
    assert built.square(*arguments) == OK
    np.testing.assert_array_equal(out, x.astype(np.float32) @ x)
    assert scratch[0] == scratch[-1] == 77
    arguments[3] = 2**31 - 1
    assert built.square(*arguments) == ASSERTION


def test_the_output_is_typed_and_the_same_every_time(tmp_path):
    source, header = build(tmp_path, *FUNCTIONS)
    assert (source, header) == build(tmp_path, *FUNCTIONS)
    assert (
        "(const tilec_run *run, float *out, const float *x, int32_t stride, int32_t n, float scale);"
        in header
    )
    assert "const void *x /* float16 */, int32_t int_, int64_t tiles);" in header


RECORDED = """import numpy as np
import triton
import triton.language as tl

@triton.autotune([triton.Config({"B": 8}), triton.Config({"B": 32})], key=[])
@triton.heuristics({"EVEN": lambda given: given["shape"][0] % 32 == 0})
@triton.jit
def fill(out, shape, value, HALF: tl.constexpr, MODE: tl.constexpr, EVEN: tl.constexpr, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(out + i, value * HALF if MODE == "scale" else value + HALF, True if EVEN else i < shape[0])

for n, mode in [(64, "scale"), (50, "scale"), (64, "scale"), (64, "shift")]:
    fill[lambda meta: (triton.cdiv(n, meta["B"]),)](np.zeros(n, np.float32), (n, 2), 3.0, 0.5, mode)
"""


def test_a_recorded_program_is_built(tmp_path):
    (tmp_path / "program.py").write_text(RECORDED)
    settings = {"TILEC_RECORD": "launches", "TILEC_BACKEND": "interp", "PYTHONPATH": PACKAGE_FOLDER}
    for _ in range(2):
        run(sys.executable, "-m", "tilec", "program.py", cwd=tmp_path, env=os.environ | settings)
    assert len((tmp_path / "launches").read_text().splitlines()) == 6
    assert "fill_3" not in build(tmp_path, "--recorded", "launches", "--target", "portable")[1]
    library = load(tmp_path, "cc")

    def fill(function, n):
        out = np.zeros(70, np.float32)
        return function(None, address(out), n, 2, ctypes.c_float(8)), out.tolist()

    assert fill(library.fill, 64) == (OK, [4] * 64 + [0] * 6)
    assert fill(library.fill, 50) == (OK, [4] * 50 + [0] * 20)
    assert fill(library.fill_2, 64) == (OK, [8.5] * 64 + [0] * 6)
    assert fill(library.fill, 51) == (NO_VERSION, [0] * 70)


def placed(backend, array):
    """The array where the kernel can reach it, and its address there."""
    if backend == "cpu":
        return array, address(array)
    tensor = pytest.importorskip("torch").from_numpy(array).cuda()
    return tensor, ctypes.c_void_p(tensor.data_ptr())


def target_for(backend):
    return "sm_90,sm_80" if backend == "cuda" else "portable"


TUNED = """import numpy as np
import triton
import triton.language as tl

STEP = 8

@triton.autotune([triton.Config({"B": size}) for size in (1, 16, 32, 64)], key=["n"])
@triton.heuristics({"EVEN": lambda given: given["n"] % given["B"] == 0 and given["out"] is not None})
@triton.heuristics({"STEPS": lambda given: given["B"] // STEP})
@triton.jit
def fill(out, n, MARK: tl.constexpr, EVEN: tl.constexpr, STEPS: tl.constexpr, B: tl.constexpr):
    tl.static_assert(STEPS > 0)
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(out + i, MARK + B + EVEN, True if EVEN else i < n)

if __name__ == "__main__":
    fill[lambda meta: (triton.cdiv(96, meta["B"]),)](np.zeros(96, np.int32), 96, 100)
    print(fill.best_config.kwargs["B"])
"""
FILL = ["fill.py", "i32[]", "n=1024", "MARK=100", "--grid", "cdiv(n, B)"]


def filled(backend, library, n):
    """What the function wrote, which must be one value, and no more than `n` of it."""
    out, at = placed(backend, np.zeros(n + 64, np.int32))
    assert library.fill(None, at, n) == OK
    assert out.tolist() == [int(out[0])] * n + [0] * 64
    return int(out[0])


@pytest.mark.backends("cpu", "cuda")
def test_the_nearest_tuned_configuration_runs_and_heuristics_hold(backend, tmp_path):
    (tmp_path / "fill.py").write_text(TUNED)
    here, elsewhere = ("sm_90", "avx2") if backend == "cuda" else ("avx2", "sm_90")
    records = [
        (here, "out=*i32 n=100 MARK=100 B=32"),
        (here, "out=*i32 n=10000 MARK=100 B=64"),
        (here, "out=*i32 n=3 MARK=100 B=1"),  # which no longer compiles
        (here, "out=*fp32 n=900 MARK=100 B=16"),
        (here, "out=*i32 n=900 MARK=1000 B=16"),
        (elsewhere, "out=*i32 n=900 MARK=100 B=16"),
    ]
    lines = [f"0 0 fill on {target}: {call} num_warps=4 num_stages=3\n" for target, call in records]
    (tmp_path / "records").write_text("tilec tuning 1\n" + "".join(lines))
    build(tmp_path, *FILL, "--tuning-file", "records", "--target", target_for(backend))
    library = load(tmp_path, "cc")
    wanted = {2: 116, 96: 133, 900: 132, 1104: 164, 6400: 165, 50001: 164}
    assert {n: filled(backend, library, n) for n in wanted} == wanted


def test_what_python_tuned_is_built(tmp_path):
    (tmp_path / "fill.py").write_text(TUNED)
    settings = os.environ | {"TILEC_CACHE_DIR": str(tmp_path), "PYTHONPATH": PACKAGE_FOLDER}
    winner = int(run(sys.executable, "-m", "tilec", "fill.py", cwd=tmp_path, env=settings))
    run(PROGRAM, "cache", "--export", "records", cwd=tmp_path, env=settings)
    source, _ = build(tmp_path, *FILL, "--tuning-file", "records", "--target", "portable")
    assert "winners0" in source and filled("cpu", load(tmp_path, "cc"), 65) == 100 + winner


def test_with_no_record_the_first_configuration_that_compiles_is_built(tmp_path):
    (tmp_path / "fill.py").write_text(TUNED)
    command = [PROGRAM, "build", "--output", "k", *FILL, "--target", "portable"]
    assert b"no tuning record fits fill" in subprocess.run(command, cwd=tmp_path, capture_output=True).stderr
    assert filled("cpu", load(tmp_path, "cc"), 64) == 117

    (tmp_path / "fill.py").write_text(TUNED.replace('given["n"] %', 'given["out"].size %'))
    assert b"pass 'EVEN' as an argument" in subprocess.run(command, cwd=tmp_path, capture_output=True).stderr


DESCRIBED = """import numpy as np
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

@triton.jit
def twice(out, x):
    at = [tl.program_id(0) * x.block_shape[0], 0]
    out.store(at, 2 * x.load(at))

if __name__ == "__main__":
    x = np.zeros((20, 32), np.float32)
    twice[(3,)](*(TensorDescriptor(base, (20, 30), (32, 1), (8, 32)) for base in (x.copy(), x)))
"""


def doubles(backend, library, rows, width, stride):
    values = np.arange(rows * stride, dtype=np.float32).reshape(rows, stride)
    (out, out_at), (_x, x_at) = placed(backend, np.zeros_like(values)), placed(backend, values)
    shape = rows, width, ctypes.c_int64(stride)
    how = Run(scratch_size=1 << 16)
    _scratch, how.scratch = placed(backend, np.empty(how.scratch_size, np.uint8))
    status = library.twice(ctypes.byref(how), out_at, *shape, x_at, *shape)
    assert out.tolist() == (values * 2 * (np.arange(stride) < width) * (status == OK)).tolist()
    return status


@pytest.mark.backends("cpu", "cuda")
def test_a_descriptor_becomes_an_address_a_shape_and_strides(backend, tmp_path):
    (tmp_path / "twice.py").write_text(DESCRIBED)
    descriptors = ["descriptor(fp32[64,32],(8,32))"] * 2
    grid = "cdiv(x.shape[0], x.block_shape[0])"
    words = ["twice.py", *descriptors, "--grid", grid, "--target", target_for(backend)]
    assert (
        "const float *x, int32_t x_shape_0, int32_t x_shape_1, int64_t x_stride_0);"
        in build(tmp_path, *words)[1]
    )
    library = load(tmp_path, "cc")
    shapes = [(64, 32, 32), (21, 12, 44), (5, 3, 3)]
    assert [doubles(backend, library, *shape) for shape in shapes] == [OK, OK, NO_VERSION]


def test_a_recorded_descriptor_serves_its_shape(tmp_path):
    (tmp_path / "twice.py").write_text(DESCRIBED)
    settings = {"TILEC_RECORD": "launches", "TILEC_BACKEND": "interp", "PYTHONPATH": PACKAGE_FOLDER}
    run(sys.executable, "-m", "tilec", "twice.py", cwd=tmp_path, env=os.environ | settings)
    build(tmp_path, "--recorded", "launches", "--target", "portable")
    library = load(tmp_path, "cc")
    assert [doubles("cpu", library, rows, 30, 36) for rows in (20, 21)] == [OK, NO_VERSION]


def test_gpu_code_builds_with_no_gpu(tmp_path):
    source, _ = build(tmp_path, *FUNCTIONS, "--target", "sm_90,sm_80")
    x = np.zeros(16, np.float32)
    status = []
    thread = threading.Thread(target=lambda: status.append(gather(load(tmp_path, "cc"), x, x, 1, 16)))
    thread.start()  # which has no context, even where there is a GPU
    thread.join()
    assert status == [NO_DEVICE]
    assert ".target sm_90a" in source and ".target sm_80" in source


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--grid", "n / 2"], "cannot compute this"),
        (["--grid", "scale"], "'scale' is not an integer argument"),
        (["--grid", "1", "--name", "my kernel"], "cannot be called 'my kernel'"),
        (["--grid", "1", "--name", "exp"], "cannot be called 'exp'"),
        (["--grid", "1", "--name", "modulo"], "cannot be called 'modulo'"),
        (["--grid", "1", "--tuning-file", "k.py"], "not what `tilec cache --export` writes"),
        (["--grid", "1", "--also", "x=fp16[]"], "arguments of different types"),
        (["--grid", "1", "--target", "avx2,sm_90"], "all CPUs or all GPUs"),
        ([], "needs its grid"),
    ],
)
def test_a_wrong_request_writes_nothing(tmp_path, words, message):
    (tmp_path / "k.py").write_text(SOURCE)
    command = [PROGRAM, "build", "--output", "k", *GATHER, "BLOCK=16", *words]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and message in done.stderr
    assert not (tmp_path / "k.c").exists()


TENSORIR = """from tvm.script import tir as T

@T.prim_func
def main(a: T.handle, b: T.handle, gain: T.float32):
    m, n = T.int32(), T.int32()
    A = T.match_buffer(a, (m, n), "float32")
    B = T.match_buffer(b, (m, n), "float32")
    Sums = T.alloc_buffer((n,), "float32")
    for j, i in T.grid(n, m):
        with T.block("sum"):
            column, row = T.axis.remap("SR", [j, i])
            with T.init():
                Sums[column] = T.float32(0)
            Sums[column] = Sums[column] + A[row, column]
    for i, j in T.grid(m, n):
        with T.block("mix"):
            row, column = T.axis.remap("SS", [i, j])
            B[row, column] = A[row, column] * gain + Sums[n - 1 - column]
"""


@pytest.mark.backends("cpu", "cuda")
def test_tensorir_gets_its_sizes_and_room_for_temporaries(backend, tmp_path):
    (tmp_path / "mix.py").write_text(TENSORIR)
    _, header = build(
        tmp_path, "mix.py", "--name", "mix", "m=64", "--target", "sm_80" if backend == "cuda" else "portable"
    )
    assert "(const tilec_run *run, const float *A, float *B, float gain, int32_t m, int32_t n);" in header
    library = load(tmp_path, "cc")
    library.mix_scratch_size.restype = ctypes.c_size_t

    for shape in [(64, 128), (37, 301), (0, 5)]:
        values = np.random.default_rng(0).integers(-9, 9, shape).astype(np.float32)
        (_a, a_address), (b, b_address), how = (
            placed(backend, values),
            placed(backend, np.zeros_like(values)),
            Run(),
        )
        arguments = [ctypes.byref(how), a_address, b_address, ctypes.c_float(2), *shape]
        assert library.mix(*arguments) == SMALL_SCRATCH
        how.scratch_size = library.mix_scratch_size(*arguments)
        _scratch, how.scratch = placed(backend, np.full(how.scratch_size, 255, np.uint8))
        assert library.mix(*arguments) == OK
        assert b.tolist() == (values * 2 + values.sum(0)[::-1]).tolist()
