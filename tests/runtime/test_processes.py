"""tilec in programs that fork, start workers, or are interrupted."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import textwrap

import pytest
from runtime_support import BUILD, PACKAGE_FOLDER, run

HEADER = """
    import os, signal, numpy as np, triton, triton.language as tl

    @triton.jit
    def bump(x, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(x + at, tl.load(x + at) + 1)

    x = np.zeros(1 << 20, np.float32)
"""


def run_python(folder, *words, **settings):
    environment = {name: value for name, value in os.environ.items() if name != "TILEC_BACKEND"}
    environment |= {"TILEC_THREADS": "2", "TILEC_TUNE": "again", "PYTHONPATH": PACKAGE_FOLDER}
    return run(sys.executable, *words, cwd=folder, env=environment | settings).decode().split()


def run_script(folder, body, *launcher, **settings):
    (folder / "script.py").write_text(textwrap.dedent(HEADER) + textwrap.dedent(body))
    return run_python(folder, "-m", "tilec", *launcher, "script.py", **settings)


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


@pytest.mark.outside
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_kernels_are_pickled_to_workers(tmp_path, method):
    body = f"""
        import multiprocessing

        def work(kernel, constants):
            kernel[lambda meta: (1024 // meta["BLOCK"],)](y := np.zeros(1024, np.float32), **constants)
            return y.sum()

        if __name__ == "__main__":
            tuned = triton.autotune([triton.Config({{"BLOCK": b}}) for b in (64, 128)], [], restore_value=["x"])(bump)
            jobs = [(bump, {{"BLOCK": 32}}), (tuned, {{}})]
            work(*jobs[0]), work(*jobs[1])
            with multiprocessing.get_context("{method}").Pool(2) as pool:
                print(*pool.starmap(work, jobs))
    """
    assert run_script(tmp_path, body) == ["1024.0", "1024.0"]


def torchrun():
    pytest.importorskip("torch")
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    return (
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    )


RANK = """
        import ctypes

        rank = int(os.environ["LOCAL_RANK"])
        tuned = triton.autotune([triton.Config({"BLOCK": b}) for b in (64, 128)], [], restore_value=["x"])(bump)
        grid = lambda meta: (len(x) // meta["BLOCK"],)
"""


@pytest.mark.outside
@pytest.mark.skipif(not (BUILD / "mock").exists(), reason="needs the mock driver")
def test_each_rank_of_torchrun_opens_only_its_own_gpu(tmp_path):
    """On the two GPUs of tests/c/mock, whose memory is the host's and which run nothing."""
    body = """
        class OnGpu:
            dtype, shape, device = tl.float32, x.shape, f"cuda:{rank}"
            data_ptr, stride = lambda self: x.ctypes.data, lambda self: (1,)

        tuned[grid](OnGpu())
        ctypes.CDLL("libcuda.so.1").mock_print_use()
    """
    places = {"LD_LIBRARY_PATH": str(BUILD / "mock"), "TILEC_CACHE_DIR": str(tmp_path / "cold")}
    printed = " ".join(run_script(tmp_path, RANK + body, *torchrun(), **places))
    assert "opened 1 launched on 0" in printed and "opened 2 launched on 1" in printed


@pytest.mark.outside
@pytest.mark.backends("cuda")
def test_ranks_of_torchrun_on_the_gpus_that_there_are(backend, tmp_path):
    body = """
        import torch

        y = torch.from_numpy(x).to(f"cuda:{rank % torch.cuda.device_count()}") + rank
        tuned[grid](y)
        os.write(1, f"{y.mean().item()} ".encode())
    """
    assert sorted(run_script(tmp_path, RANK + body, *torchrun())) == ["1.0", "2.0"]


@pytest.mark.outside
@pytest.mark.skipif(not shutil.which("localedef"), reason="needs localedef")
def test_a_locale_with_a_decimal_comma(backend, tmp_path):
    (tmp_path / "comma.txt").write_text(
        'LC_NUMERIC\ndecimal_point "<U002C>"\nthousands_sep "<U002E>"\ngrouping 3;3\nEND LC_NUMERIC\n'
    )
    subprocess.run(
        ["localedef", "--force", "-i", "comma.txt", tmp_path / "comma"], cwd=tmp_path, capture_output=True
    )
    body = """
        import locale

        @triton.jit
        def scale(x, FACTOR: tl.constexpr):
            tl.store(x, tl.exp2(tl.load(x) + 1.0) * FACTOR + 1.25e-1 + float("1000.5"))
            tl.static_assert(f"{FACTOR}" == "0.75")

        locale.setlocale(locale.LC_NUMERIC, "comma")
        scale[(1,)](x, 0.75)
        print(locale.str(0.5), x[0])
    """
    settings = {"LOCPATH": str(tmp_path), "TILEC_BACKEND": backend.replace("cuda", "sim")}
    assert run_script(tmp_path, body, **settings) == ["0,5", "1002.125"]
