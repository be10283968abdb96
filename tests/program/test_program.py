"""The `tilec` program, and through it the host that reads kernels from files."""

import io
import os
import subprocess
import textwrap
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

IMPORTS = "import triton\nimport triton.language as tl\n"
ADD = """
@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)
"""
COPY = """
@triton.jit
def copy(x, out):
    tl.store(out + tl.program_id(0), tl.load(x + tl.program_id(0)))
"""


@pytest.fixture
def tilec(tool, tmp_path, monkeypatch):
    """Runs the program in an empty folder, interpreting unless told otherwise, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*words, source=None, status=0, backend="interp"):
        if source is not None:
            (tmp_path / "k.py").write_text(IMPORTS + textwrap.dedent(source), encoding="utf-8")
        environment = os.environ | dict(TILEC_BACKEND=backend, TILEC_CACHE_DIR=str(tmp_path / "cache"))
        done = subprocess.run([tool("tilec"), *words], capture_output=True, env=environment, timeout=60)
        assert done.returncode == status, done.stderr.decode()
        return (done.stderr if status else done.stdout).decode()

    return run


@pytest.fixture
def value_of(tilec):
    """What an expression gives in a kernel that follows some top-level source."""

    def run(top_level, expression, *words, parameters="", status=0):
        kernel = f"@triton.jit\ndef kernel(out, {parameters}):\n    tl.store(out, {expression})\n"
        source = textwrap.dedent(top_level) + "\n" + kernel
        words = ("run", "k.py", "--kernel=kernel", "float64[]", *words, "--grid=1")
        output = tilec(*words, source=source, status=status)
        return output if status else float(output.split()[-1])

    return run


def test_run(tilec, backend):
    x, y = np.random.default_rng(0).normal(size=(2, 1000)).astype(np.float32)
    np.save("x.npy", x)
    np.save("y of 2.npy", y)
    words = [
        "run",
        "k.py",
        "x.npy",
        "y of 2.npy",
        "float32[1000]",
        "BLOCK=256",
        "n=1000",
        "--grid",
        "cdiv(n,BLOCK)",
    ]
    tilec(
        *words,
        "--save",
        "out=sum.npy",
        f"--device={'cuda' if backend == 'cuda' else 'cpu'}",
        source=ADD,
        backend=backend,
    )
    np.testing.assert_array_equal(np.load("sum.npy"), x + y)


def test_prints_what_the_kernel_writes(tilec):
    np.save("x.npy", np.arange(20, dtype=np.float16).reshape(2, 10) / -4)
    assert tilec("run", "k.py", "x.npy", "float16[2,10]", "--grid", "x.size", source=COPY) == (
        "out = float16[2,10]\n[[-0, -0.25, -0.5, ..., -1.75, -2, -2.25],\n [-2.5, -2.75, -3, ..., -4.25, -4.5, -4.75]]\n"
    )


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("dtype, order", [("<f4", "C"), (">f8", "F"), (">i2", "C"), ("<u8", "F"), ("?", "F")])
def test_npy_in_every_form(tilec, version, dtype, order):
    x = (np.arange(24).reshape(2, 3, 4) % 5).astype(dtype, order=order)
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, x, version)
    tilec("run", "k.py", "x.npy", f"{x.dtype.name}[2,3,4]", "--grid=24", "--save=out=o.npy", source=COPY)
    np.testing.assert_array_equal(np.load("o.npy"), x.astype(x.dtype.name), strict=True)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (1,) * 30])
def test_npy_shapes_survive(tilec, shape):
    np.save("x.npy", np.ones(shape, np.int8))
    tilec("run", "k.py", "x.npy", "int8[1]", "--grid=0", "--save=x=o.npy", source=COPY)
    np.testing.assert_array_equal(np.load("o.npy"), np.ones(shape, np.int8), strict=True)


def test_npy_of_bfloat16(tilec):
    np.save("x.npy", np.array([1.5, -3], ml_dtypes.bfloat16))
    assert "bfloat16(x.npy)" in tilec("run", "k.py", "x.npy", "fp32[2]", "--grid=2", source=COPY, status=2)
    assert "[1.5, -3]" in tilec("run", "k.py", "bfloat16(x.npy)", "fp32[2]", "--grid=2")


def saved(array, save=np.save):
    save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize(
    "data, cause",
    [
        (b"", "it is empty"),
        (b"1,2,3\n", "not a .npy file"),
        (saved(np.ones(4), np.savez), "a .npz archive"),
        (saved(np.ones(4))[:9], "ends inside its header"),
        (saved(np.ones(4))[:60], "ends inside its header"),
        (saved(np.ones(4))[:-1], "ends before the last of the elements"),
        (saved(np.ones(4)).replace(b"\1\0", b"\4\0", 1), "version"),
        (saved(np.ones(4)).replace(b"shape", b"shap "), "malformed"),
        (
            saved(np.ones(4)).replace(b"(4,), }" + b" " * 30, b"(4294967296, 4294967296, 4294967296)}"),
            "ends before",
        ),
        (saved(np.ones(4, complex)), "not booleans, integers or floats"),
        (saved(np.zeros(4, "i4,f4")), "not booleans, integers or floats"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_npy(tilec, tmp_path, data, cause):
    (tmp_path / "x.npy").write_bytes(data)
    message = tilec("run", "k.py", "x.npy", "fp32[4]", "--grid=1", source=COPY, status=2)
    assert "x.npy" in message and cause in message


@pytest.mark.parametrize(
    "word, expression, expected",
    [
        ("-3", "v", -3),
        ("0x10", "v", 16),
        ("-inf", "v", -np.inf),
        ("0.1", "v", np.float32(0.1)),
        ("float64(0.1)", "v", 0.1),
        ("int8(100)", "v + v", -56),
        ("18446744073709551615", "v >> 60", 15),
        ("True", "v", 1),
        ("None", "v is None", 1),
        ("relu", "v == 'relu'", 1),
        ("'a b'", "v == 'a b'", 1),
        ("float16", "v.primitive_bitwidth", 16),
        ("(1, (2, 3), int32[2,2])", "v[0] + v[1][1] + tl.load(v[2])", 4),
    ],
)
def test_values(value_of, word, expression, expected):
    assert value_of("", expression, word, parameters="v") == pytest.approx(expected, rel=1e-14)


@pytest.mark.parametrize(
    "words, status, message",
    [
        ("", 2, "Usage: tilec COMMAND"),
        ("walk", 2, "no command 'walk'"),
        ("run", 2, "usage: tilec run FILE.py"),
        ("run k.py --frob", 2, "no option '--frob'"),
        ("run k.py --grid", 2, "--grid needs a value"),
        ("run k.py fp32[1] fp32[1]", 2, "--grid"),
        ("run missing.py --grid=1", 2, "missing.py: No such file"),
        ("run k.py --grid=1 --kernel=other", 2, "no kernel 'other'; it has copy"),
        ("run k.py --grid=1 no.npy", 2, "no.npy: No such file"),
        ("run k.py --grid=1 1x", 2, "'1x' is not a number"),
        ("run k.py --grid=1 fp32[-1]", 2, "not a shape"),
        ("run k.py --grid=1 x=fp32[1] fp32[1]", 2, "needs a name"),
        ("run k.py --grid=1 fp32[1]", 2, "'out'"),
        ("run k.py --grid=1 fp32[1] fp32[1] z=1", 2, "'z'"),
        ("run k.py --grid=1.5 fp32[1] fp32[1]", 2, "must give one, two or three integers"),
        ("run k.py --grid=cdiv(m,4) fp32[1] fp32[1]", 2, "'m'"),
        ("run k.py --grid=1 fp32[1] fp32[1] --save=z=z.npy", 2, "cannot save 'z'"),
        ("run k.py --grid=1 fp32[1] fp32[1] --save=out=no/z.npy", 3, "cannot write no/z.npy"),
        ("run k.py --grid=1 fp32[1] fp32[1] --save=out=/dev/full", 3, "No space left"),
        ("run k.py --grid=1 1 fp32[1]", 1, "k.py:6:"),
        ("run k.py --grid=3 fp32[2] fp32[3] --check", 4, "reads element 2 of 'x', which has 2 elements"),
        ("emit k.py fp32[1] fp32[1] --format=llvm", 2, "--format is"),
    ],
)
def test_errors(tilec, words, status, message):
    assert message in tilec(*words.split(), source=COPY, status=status)


def test_descriptors(tilec, backend):
    source = """
        @triton.jit
        def corner(out, x):
            out.store([0, 0], x.load([1, 0]))
    """
    np.save("x.npy", np.arange(16, dtype=np.float32))
    words = "descriptor(fp32[2,4],(2,4))", "descriptor(x.npy,(2,3),(8,1),(2,4),nan)", "--grid=x.shape[0]-1"
    tilec("run", "k.py", *words, "--save=out=out.npy", source=source, backend=backend.replace("cuda", "sim"))
    np.testing.assert_array_equal(np.load("out.npy"), [[8, 9, 10, np.nan], [np.nan] * 4])


def test_gluon_descriptors_are_built(tilec, tmp_path):
    blocks = ["(128,64)", "(64,256)", "(64,256)"]
    layouts = [f"gl.NVMMASharedLayout.get_default_for({block},gl.float16)" for block in blocks]
    words = [f"descriptor(bf16[256,256],{block},{layout})" for block, layout in zip(blocks, layouts)]
    example = Path(__file__).parents[2] / "examples/gluon_matmul.py"
    tilec("build", "--output=k", example, *words, "--grid=programs", "--target=sm_90")
    assert (tmp_path / "k.c").read_text().count("encode_map(&maps[2]") >= 1


@pytest.mark.parametrize(
    "setting, has_colour", [({}, True), ({"NO_COLOR": ""}, True), ({"NO_COLOR": "1"}, False)]
)
def test_a_terminal_gets_colour_unless_told(tool, setting, has_colour):
    screen, terminal = os.openpty()
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | setting
    command = [tool("tilec"), "layout", "BlockedLayout([1],[32],[1],[0])", "4"]
    subprocess.run(command, stdout=terminal, env=environment, check=True)
    assert (b"\033[" in os.read(screen, 4096)) == has_colour
    os.close(screen), os.close(terminal)


def test_help_and_version(tilec):
    assert all(command in tilec("--help") for command in ("run", "emit", "cache"))
    assert "--save NAME=FILE" in tilec("run", "--help") and "--save" not in tilec("emit", "-h")
    assert tilec("--version").startswith("tilec 0.")


@pytest.mark.parametrize("format, sign", [("ir", "store"), ("c", "vector_size"), ("ptx", ".target sm_90a")])
def test_emit(tilec, format, sign):
    assert sign in tilec(
        "emit", "k.py", *["fp32[]"] * 3, "1000", "256", "--format", format, source=ADD, backend=""
    )


def test_cache(tilec):
    tilec("run", "k.py", "fp32[1]", "fp32[1]", "--grid=1", source=COPY, backend="")
    assert "compiled kernels: 1" in tilec("cache")
    assert "compiled kernels: 0" in tilec("cache", "--clear")


@pytest.mark.parametrize("backend_name", ["interp", "", "sim"])
def test_file_as_people_save_it(tilec, tmp_path, backend_name):
    source = IMPORTS + "@triton.jit\ndef größe(ziel, µ):\n\ttl.store(ziel, \\\n µ + 1)  # */ é"
    path = "a \"b\" 'c' */ %s \\ $(d).py".replace("/", "∕")
    (tmp_path / path).write_bytes(source.replace("\n", "\r\n").encode("utf-8-sig"))
    assert tilec("run", path, "int32[]", "41", "--grid=1", backend=backend_name).split()[-1] == "42"


# ---- The file host ----


@pytest.mark.parametrize(
    "top_level, expression, expected",
    [
        ("import torch\nx = torch.rand(3)\nprint(x)\nraise SystemExit\nN = tl.constexpr(3)", "N", 3),
        ("N = 2\nN = N * 5\nM: tl.constexpr = N + 1\nN = 0", "M", 11),
        ("A, B = C = 1, 2", "A + B + C[1]", 5),
        ("import math\nfrom math import pi as P\nL = tl.constexpr(math.log2(8) + P)", "L", 3 + np.pi),
        (
            "from triton.language import maximum as most\nimport triton.language",
            "most(1, triton.language.abs(-7))",
            7,
        ),
        ("T = tl.float16", "T.primitive_bitwidth", 16),
        (
            "if 1 > 2:\n  N = 1\nelif True:\n  N = 2\nelse:\n  N = 3\nif __name__ == '__main__':\n  N = 4",
            "N",
            2,
        ),
        (
            "try:\n  from triton.language.extra.libdevice import floor\nexcept ImportError:\n  floor = None",
            "floor(2.5)",
            2,
        ),
        ("@triton.jit\ndef twice(x, by=2):\n  return x * by\nalias = twice", "alias(4)", 8),
        ("def size(n):\n  return 1 << n\nN = tl.constexpr(size(5))", "N", 32),
        ("import enum\nclass Mode(enum.IntEnum):\n  A = 1\n  B = A + 1", "Mode.B", 2),
        (
            "from typing import NamedTuple\nclass P(NamedTuple):\n  a: int\n  b: int\n  c: int = 10",
            "P(1, b=tl.program_id(0) + 6)[1] + P(1, 2).c - 10",
            6,
        ),
    ],
)
def test_top_level_names(value_of, top_level, expression, expected):
    assert value_of(top_level, expression) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    "top_level, cause",
    [
        ("import torch\nN = torch.cuda.device_count()", "only Python can use 'torch'"),
        ("N = 1\nfor i in range(3):\n  N += i", "only running this statement"),
        ("import os\nN = 1\nif os.environ:\n  N = 2", "only Python can use 'os'"),
        ("N = 1\ndef set_up():\n  global N\n  N = 2\nset_up()", "only running this statement"),
        ("def f():\n  return N\nN = f()", "too many other names"),
    ],
)
def test_names_that_need_python(value_of, top_level, cause):
    assert cause in value_of(top_level, "N", status=1)


def test_imports_from_files_beside(value_of, tmp_path):
    (tmp_path / "shapes").mkdir()
    (tmp_path / "shapes" / "sizes.py").write_text("from ..other import *\nN = M + 1")
    (tmp_path / "other.py").write_text(IMPORTS + "M = 4\n@triton.jit\ndef f(x):\n    return x * M")
    assert value_of("import other\nfrom shapes.sizes import N", "other.f(N)") == 20


def test_picks_the_only_kernel(tilec):
    helper = "@triton.jit\ndef one():\n    return 1\n@triton.jit\ndef k(out):\n    tl.store(out, one())\n"
    assert tilec("run", "k.py", "int32[]", "--grid=1", source=helper).split()[-1] == "1"
    assert "name one: k, copy" in tilec("run", "k.py", "--grid=1", source=helper + COPY, status=2)


TUNED = """
SIZES = [16, 32]

def configs():
    return [triton.Config({"BLOCK": b}, num_warps=w) for b in SIZES for w in (1, 2) if b * w < 64] + MORE

MORE = [triton.Config(dict(BLOCK=64), num_stages=2)]

@triton.autotune(configs=%s, key=["n"], restore_value=["x"])
@triton.heuristics({"EVEN": lambda args: args["n"] %% args["BLOCK"] == 0, "STEP": lambda args: args["x"].shape[0]})
@triton.jit
def kernel(x, n, BLOCK: tl.constexpr, EVEN: tl.constexpr, STEP: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = None if EVEN else i < n
    tl.store(x + i, tl.load(x + i, mask) + STEP, mask)
"""


def test_autotune_and_heuristics(tilec):
    words = ["run", "k.py", "int32[128]", "80", "--grid=cdiv(n,BLOCK)", "--save=x=x.npy"]
    tilec(*words, source=TUNED % "configs()", backend="")
    assert np.load("x.npy").tolist() == [128] * 80 + [0] * 48
    assert "compiled kernels: 3\ntuning records:   1" in tilec("cache")
    assert "128xi32" in tilec("emit", "k.py", "int32[128]", "80", "BLOCK=128")


def test_configurations_that_need_python(tilec):
    words = ["run", "k.py", "int32[4]", "4", "--grid=1"]
    assert "pass 'BLOCK' as an argument" in tilec(*words, source=TUNED % "sorted(configs())", status=2)
    assert "[4, 4, 4, 4]" in tilec(*words, "BLOCK=4")


@pytest.mark.parametrize(
    "words, expected",
    [
        (["n=1024", "--target=sm_90"], "each thread loads 16 bytes at a time"),
        (["n=1001", "--target=sm_90"], "a thread in which the mask ends moves single elements"),
        (["n=1001", "--target=avx2"], "stores whole vectors"),
    ],
)
def test_explain(tilec, words, expected):
    output = tilec("explain", "k.py", "fp32[]", "fp32[]", "fp32[]", "BLOCK=1024", *words, source=ADD)
    assert expected in output.split("k.py:7: tl.store(out + i,")[1]
