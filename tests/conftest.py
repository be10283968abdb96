"""Makes `import triton` give tilec, and runs each test that takes `backend` on every back end.

    def test_add(backend):                  # "cpu", "interp" and "sim"; "cuda" alone when DEVICE=cuda
        add[(4,)](x, y, out, 100, BLOCK=32) # NumPy arrays, even on a GPU

    @pytest.mark.backends("sim", "cuda")    # only these
    def test_tensor_cores(backend): ...

`pytest --backend cpu,sim` picks back ends by hand. Where `ptxas` exists, the PTX of every simulated kernel is
also assembled.
"""

import os
import shutil
from pathlib import Path

import pytest
from gpu_support import assemble, launch_numpy_on_gpu

import tilec

tilec.install()

DEVICE = os.environ.get("DEVICE", "cpu")


def pytest_addoption(parser):
    default = "cuda" if DEVICE == "cuda" else "cpu,interp,sim"
    parser.addoption("--backend", default=default, help=f"back ends to test (default: {default})")


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        metafunc.parametrize("backend", metafunc.config.getoption("backend").split(","), indirect=True)


def pytest_collection_modifyitems(items):
    def applies(item):
        marker = item.get_closest_marker("backends")
        return marker is None or item.callspec.params["backend"] in marker.args

    items[:] = filter(applies, items)


@pytest.fixture(scope="session", autouse=True)
def sanitizer_stays_in_this_process():
    """Compilers need not run under it, and a Python that a test starts may load it late."""
    if "libasan" in os.environ.get("LD_PRELOAD", ""):
        del os.environ["LD_PRELOAD"]
        os.environ["ASAN_OPTIONS"] = "verify_asan_link_order=0"


@pytest.fixture
def backend(request, monkeypatch):
    """The name of the back end that kernels run on during this test."""
    if request.param == "cuda":
        monkeypatch.delenv("TILEC_BACKEND", raising=False)
        launch_numpy_on_gpu(monkeypatch)
    else:
        monkeypatch.setenv("TILEC_BACKEND", request.param)
    compiled = []
    if request.param == "sim" and shutil.which("ptxas"):
        monkeypatch.setattr(
            tilec.knobs.runtime,
            "jit_post_compile_hook",
            lambda compile, **_: compiled.append(compile["kernel"]),
        )
    yield request.param
    for kernel in compiled:
        if "ptx" in kernel.asm:
            assemble(kernel.asm["ptx"])


@pytest.fixture
def device(backend):
    """The PyTorch device that goes with `backend`."""
    return "cuda" if backend == "cuda" else "cpu"


@pytest.fixture(scope="session")
def tool():
    """Gives the path of a program in the build folder: `$TILEC_BUILD`, or else `build`."""
    return lambda name: Path(__file__).parent.parent / os.environ.get("TILEC_BUILD", "build") / name
