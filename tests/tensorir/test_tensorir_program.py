"""TVMScript through the `tilec` program, which has only the C API to go by."""

import subprocess

import numpy as np
import pytest

SCRIPT = """\
WIDTH = 2 * 3

def scale(a: T.handle, b: T.handle, factor: T.float32) -> None:
    n = T.var("int32")
    A = T.match_buffer(a, [n, WIDTH])
    B = T.match_buffer(b, [n, WIDTH])
    with T.block([n, WIDTH], "B") as [i, j]:
        B[i, j] = A[i,
                j] * factor

def scale(a: T.handle) -> None:
    A = T.match_buffer(a, [8, 8])
    for i in T.serial(0, 8):
        for j in T.serial(0, 8):
            with T.block([8, T.reduce_axis(0, 8)], "sum") as [r, c]:
                if c == 0:  # a comment: with a colon
                    A[r, 0] = 0.0
                A[r, 0] += A[r, c]
"""


@pytest.fixture
def tilec_says(tool, tmp_path):
    def run(*words, status=0):
        done = subprocess.run(
            [tool("tilec"), *words], cwd=tmp_path, capture_output=True, text=True, check=False
        )
        assert done.returncode == status, done.stderr
        return done.stdout, done.stderr

    (tmp_path / "f.py").write_text(SCRIPT)
    return run


@pytest.mark.parametrize("options", [[], ["--schedule", "steps.py", "--target", "sim"]])
def test_run(tilec_says, tmp_path, options):
    x = np.arange(30, dtype=np.float32).reshape(5, 6)
    np.save(tmp_path / "x.npy", x)
    (tmp_path / "steps.py").write_text(
        'i, j = sch.get_loops(sch.get_block("B"))\nsch.bind(j, "threadIdx.x")\n'
    )
    tilec_says(
        "run",
        "f.py",
        "--kernel",
        "scale:1",
        "x.npy",
        "float32[5,6]",
        "factor=2",
        "--save",
        "b=y.npy",
        *options,
    )
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), 2 * x)


def test_emit_needs_no_arguments(tilec_says, tmp_path):
    assert ".entry scale_0" in tilec_says("emit", "f.py", "--kernel", "scale:1", "--format", "ptx")[0]
    (tmp_path / "steps.py").write_text('split(get_loops("B")[1], [2, 3])')
    script, _ = tilec_says(
        "emit", "f.py", "--kernel", "scale:1", "--schedule", "steps.py", "--format", "tvmscript"
    )
    assert "for i0, i1_0, i1_1 in T.grid(n, 2, 3):" in script


def test_a_refused_step_and_an_unclear_name(tilec_says, tmp_path):
    (tmp_path / "steps.py").write_text('split(get_loops("B")[1], [2, 2])')
    assert (
        "factors cover only 4"
        in tilec_says("emit", "f.py", "--kernel", "scale:1", "--schedule", "steps.py", status=1)[1]
    )
    assert "choose from scale:1 to scale:2" in tilec_says("emit", "f.py", "--kernel", "scale", status=2)[1]


def test_a_flat_paste_is_recognised_and_restored(tilec_says, tmp_path):
    (tmp_path / "flat.txt").write_text("".join(line.lstrip(" ") for line in SCRIPT.splitlines(keepends=True)))
    assert (
        "has lost its indentation; 'tilec reindent' can restore it"
        in tilec_says("run", "flat.txt", status=1)[1]
    )
    restored, warnings = tilec_says("reindent", "flat.txt")
    assert restored == SCRIPT
    assert warnings.count("could also lie inside") == 1 and "flat.txt:18:1" in warnings
    (tmp_path / "bad.txt").write_text("def f(a: T.handle):\nT.where(True)\n")
    assert "no indentation makes this function valid" in tilec_says("reindent", "bad.txt", status=1)[1]


@pytest.mark.parametrize("target", ["native", "sim"])
@pytest.mark.parametrize("options, kept", [([], 2.0**-46), (["--no-fp-fusion"], 0)])
def test_fusion_can_be_switched_off(tilec_says, tmp_path, target, options, kept):
    (tmp_path / "g.py").write_text(
        "def residual(a: T.handle, b: T.handle) -> None:\n"
        "    A = T.match_buffer(a, [8])\n"
        "    B = T.match_buffer(b, [8])\n"
        "    for i in T.serial(0, 8):\n"
        "        B[i] = A[i] * A[i] - B[i]\n"
    )
    np.save(tmp_path / "a.npy", np.full(8, 1 + 2.0**-23, np.float32))
    np.save(tmp_path / "b.npy", np.full(8, 1 + 2.0**-22, np.float32))
    tilec_says("run", "g.py", "a.npy", "b.npy", "--save", "b=c.npy", "--target", target, *options)
    np.testing.assert_array_equal(np.load(tmp_path / "c.npy"), kept)
