"""Kernels that are long or deep in one respect compile, or are refused in words, even on a small stack."""

import resource
import subprocess

import pytest
from long_kernels import SHAPES

STACK_BYTES, CPU_SECONDS = 256 << 10, 60


@pytest.fixture
def emit(tool, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_STACK, (STACK_BYTES, STACK_BYTES))
        resource.setrlimit(
            resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS)
        )  # an exponential walk would never end

    def run(shape, size, format):
        (tmp_path / "k.py").write_text(SHAPES[shape](size))
        words = [
            tool("tilec"),
            "emit",
            tmp_path / "k.py",
            "--kernel=kernel",
            "fp32[]",
            "5",
            "--format",
            format,
        ]
        return subprocess.run(
            words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, preexec_fn=limit
        )

    return run


@pytest.mark.parametrize("shape", SHAPES)
def test_long_kernels(emit, shape):
    for format in ("c", "ptx"):
        done = emit(shape, 12, format)
        assert done.returncode == 0, done.stderr
        for size in (45, 900):
            done = emit(shape, size, format)
            is_refused = done.returncode == 1 and any(
                words in done.stderr for words in ("too deeply", "at most")
            )
            assert done.returncode == 0 or is_refused, (size, done.returncode, done.stderr)


@pytest.mark.parametrize(
    "shape, size, cause",
    [
        ("unrolled", 10**9, "a range that is unrolled may have at most"),
        ("unrolled", 10**5, "unrolls to more than 131072 operations"),
        ("call_tree", 2**17, "unrolls to more than 131072 operations"),
        ("recursion", 10**9, "too deeply"),
        ("tile", 10**6, "at most 1048576"),
        ("constants", 10**9, "more than 1048576"),
        ("terms", 10**4, "chain is too long"),
    ],
)
def test_refusals(emit, shape, size, cause):
    done = emit(shape, size, "ir")
    assert done.returncode == 1 and cause in done.stderr
