"""A variant is only ever given arguments that have the facts it was compiled for."""

import itertools
import os
import signal
import sys
import textwrap

import numpy as np
import pytest
import triton
import triton.language as tl
from runtime_support import PACKAGE_FOLDER, run


@triton.jit
def gather_rows(out, x, stride, shift, n, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    row = tl.program_id(0)
    values = tl.load(x + row * stride + lanes, lanes < n, other=-1)
    tl.store(out + row * BLOCK + lanes, values + shift // 4)


def test_each_launch_gets_a_variant_that_suits_it(backend):
    memory = np.arange(200, dtype=np.int32)
    cases = [(0, 32, 16, 32), (1, 32, 16, 32), (0, 20, 16, 32), (0, 1, -7, 32), (0, 32, 7, 24), (0, 34, 1, 1)]
    for offset, stride, shift, n in cases * 2:
        out, x = np.zeros((3, 32), np.int32), memory[offset:]
        gather_rows[(3,)](out, x, stride, shift, n, 32)
        rows = x[np.arange(3)[:, None] * stride + np.arange(32)]
        np.testing.assert_array_equal(out, np.where(np.arange(32) < n, rows, -1) + int(shift / 4))


@triton.jit
def copy_in_steps(out, x, steps, BLOCK: tl.constexpr):
    for step in range(steps):
        at = step * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + at, tl.load(x + at) + 1)


@pytest.mark.backends("cpu", "interp", "sim")
def test_overlapping_arguments_keep_program_order(backend):
    for out_at, x_at in itertools.product([512, 0, 4, 64], [0, 8]):
        memory = np.arange(1024, dtype=np.int32)
        want = memory.copy()
        for at in range(0, 256, 64):
            want[out_at + at : out_at + at + 64] = want[x_at + at : x_at + at + 64] + 1
        copy_in_steps[(1,)](memory[out_at : out_at + 256], memory[x_at : x_at + 256], 4, 64)
        np.testing.assert_array_equal(memory, want)


@pytest.mark.backends("sim", "cuda")
def test_a_grid_too_tall_for_a_gpu_is_refused(backend):
    x = np.zeros(64, np.int32)
    with pytest.raises(Exception, match="65536 programs on axis 1"):
        copy_in_steps[(1, 65536)](x, x, 0, 64)


@pytest.mark.backends("cpu", "cuda")
def test_cooperative_programs_may_wait_for_later_ones(backend):
    @triton.jit
    def meet(arrived, seen):
        count = tl.atomic_add(arrived, 1) + 1
        while count < tl.num_programs(0):
            count = tl.atomic_add(arrived, 0)
        tl.store(seen + tl.program_id(0), count)

    seen = np.zeros(5, np.int32)
    meet[(5,)](np.zeros(1, np.int32), seen, launch_cooperative_grid=True)
    assert seen.tolist() == [5] * 5


HEADER = """
    import os, signal, numpy as np, triton, triton.language as tl

    @triton.jit
    def bump(x, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(x + at, tl.load(x + at) + 1)

    x = np.zeros(1 << 20, np.float32)
"""


def run_python(folder, *words):
    environment = {name: value for name, value in os.environ.items() if name != "TILEC_BACKEND"}
    environment |= {"TILEC_THREADS": "2", "TILEC_TUNE": "again", "PYTHONPATH": PACKAGE_FOLDER}
    return run(sys.executable, *words, cwd=folder, env=environment).decode().split()


def run_script(folder, body):
    (folder / "script.py").write_text(textwrap.dedent(HEADER) + textwrap.dedent(body))
    return run_python(folder, "-m", "tilec", "script.py")


@pytest.mark.outside
def test_openmp_threads_are_borrowed_but_not_after_a_fork(tmp_path):
    body = """
        import ctypes
        try:
            ctypes.CDLL("libgomp.so.1")
        except OSError:
            raise SystemExit(print("absent"))
        bump[(1024,)](x, 1024)
        if os.fork() == 0:
            signal.alarm(30)
            bump[(1024,)](x, 1024)
            os._exit(0 if (x == 2).all() else 1)
        print(os.wait()[1], x.min(), x.max())
    """
    printed = run_script(tmp_path, body)
    if printed == ["absent"]:
        pytest.skip("needs libgomp")
    assert printed == ["0", "1.0", "1.0"]


@pytest.mark.outside
def test_a_fork_before_tilec_was_loaded_does_not_hang(tmp_path):
    (tmp_path / "late.py").write_text(textwrap.dedent(HEADER) + "bump[(1024,)](x, 1024)\n")
    script = """
        import ctypes, os, signal
        try:
            openmp = ctypes.CDLL("libgomp.so.1")
            openmp.GOMP_parallel(ctypes.CDLL(None).getpid, None, 2, 0)
        except OSError:
            pass
        if os.fork() == 0:
            signal.alarm(30)
            __import__("tilec").install()
            os._exit(0 if (__import__("late").x == 1).all() else 1)
        print(os.wait()[1])
    """
    assert run_python(tmp_path, "-c", textwrap.dedent(script)) == ["0"]


def test_ctrl_c_during_tuning_leaves_the_arguments_restored(tmp_path):
    body = f"""
        import signal

        signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts by ignoring it
        calls = []

        def interrupt_the_fourth(arguments):
            calls.append(1)
            if len(calls) == 4:
                os.kill(os.getpid(), {int(signal.SIGINT)})

        configs = [triton.Config({{"BLOCK": block}}, pre_hook=interrupt_the_fourth) for block in (64, 128)]
        tuned = triton.autotune(configs, key=[], restore_value=["x"])(bump)
        grid = lambda meta: (len(x) // meta["BLOCK"],)
        try:
            tuned[grid](x)
        except KeyboardInterrupt:
            print(x.max())
        tuned[grid](x)
        print(x.min(), x.max())
    """
    assert run_script(tmp_path, body) == ["0.0", "1.0", "1.0"]
