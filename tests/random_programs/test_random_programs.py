"""A short run of the random programs, and every program that once showed a fault. `fuzz.py` runs for longer."""

from pathlib import Path

import pytest
from fuzz import defined, investigate
from generate import generate
from launcher import TOO_LARGE, Launcher
from model import run_model
from program import Program
from shrink import shrink
from tiles import Undefined

TARGETS = dict(cpu=["native", "portable", "native"], interp=["interp"], sim=["sim", "sim_80"], cuda=["cuda"])
COUNTS = dict(cpu=12, interp=80, sim=60, cuda=40)


def defined_programs(count):
    return filter(None, (defined(generate(seed)) for seed in range(count)))


@pytest.fixture
def check(backend):
    with Launcher() as launcher:

        def run(program, expected, target):
            failure = launcher.run(program, target, expected)
            assert failure in (None, TOO_LARGE), investigate(launcher, program, target, failure, 20)
            return failure is None

        yield run


def test_seeded_programs(backend, check):
    programs, targets = defined_programs(COUNTS[backend]), TARGETS[backend]
    agreed = sum(check(*found, targets[i % len(targets)]) for i, found in enumerate(programs))
    assert agreed > 0.8 * COUNTS[backend]


@pytest.mark.backends("cpu")
def test_programs_that_share_a_c_file(backend):
    launches = [(program, "native-O0", expected) for program, expected in defined_programs(4)]
    with Launcher() as launcher:
        launcher.prepare(launches)
        assert [launcher.run(*launch) for launch in launches] == [None] * 4


def test_programs_that_once_failed(backend, check):
    """Each runs on the kind of target that it failed on, which its first line names."""
    for path in sorted((Path(__file__).parent / "regressions").iterdir()):
        program, target = Program.parse(path.read_text()), path.read_text()[2:].split(":")[0]
        kind = (
            "sim" if target.startswith(("sim", "sm_", "cuda")) else "interp" if target == "interp" else "cpu"
        )
        if backend == kind and not target.startswith(("sm_", "cuda")):
            assert check(program, run_model(program), target), path
        elif backend in (kind, "interp") or (backend, kind) == ("cuda", "sim"):
            assert check(program, run_model(program), TARGETS[backend][0]), path


def tiny_program(*lines, grid=(2,)):
    source = "\n    ".join(["@triton.jit\ndef kernel(x, y):", "i = tl.arange(0, 4)", *lines])
    return Program(source, grid, dict(x=(0, 0), y=(1, 0)), [("float32", False), ("int32", True)])


@pytest.mark.parametrize(
    "line, reason",
    [
        ("tl.store(y + i, i)", "a race"),
        ("tl.store(y + tl.program_id(0) + i * 0, i)", "lanes that store to one place"),
        ("tl.load(y + i - 1)", "out of bounds"),
        ("tl.sum(tl.load(x + i), 0)", "an inexact sum"),
        ("i // i", "a remainder by zero"),
        ("tl.atomic_add(y + i, i) + 1", "a race"),
    ],
)
def test_model_refuses_what_is_undefined(line, reason):
    with pytest.raises(Undefined, match=reason):
        run_model(tiny_program(line))


def test_wrong_result_is_noticed():
    expected = run_model(tiny_program("tl.store(y + i, i)", grid=(1,)))
    with Launcher() as launcher:
        assert (
            launcher.run(tiny_program("tl.store(y + i, i | 1)", grid=(1,)), "interp", expected).kind
            == "wrong"
        )


def test_shrinker_keeps_only_the_fault():
    program = next(p for p, _ in defined_programs(99) if "tl.cumsum" in p.source)
    shrunk = shrink(program, lambda candidate, expected: "tl.cumsum" in candidate.source, 60)
    assert "tl.cumsum" in shrunk.source and len(shrunk.source) < len(program.source) / 3
