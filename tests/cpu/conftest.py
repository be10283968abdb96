import pytest


@pytest.fixture(params=["native", "avx2", "portable"])
def vectors(request, monkeypatch):
    """Compiles for the CPU with each kind of vector that this machine can run."""
    monkeypatch.setenv("TILEC_BACKEND", "cpu")
    if request.param == "avx2" and not has_flag("avx2"):
        pytest.skip("this processor has no AVX2")
    if request.param != "native":
        monkeypatch.setenv("TILEC_CPU", request.param)
    return request.param


def has_flag(flag):
    try:
        with open("/proc/cpuinfo") as info:
            return flag in info.read().split()
    except OSError:
        return False
