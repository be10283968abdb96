"""The installed package, as C and C++ projects outside the checkout use it."""

import math
import os
import platform
import shutil

import numpy as np
import pytest
from runtime_support import BUILD, ROOT, run

pytestmark = pytest.mark.outside

SOFTMAX = b"0.090 0.245 0.665\n0.333 0.333 0.333\n"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """It is moved after it is installed, since nothing in it may name its own place."""
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "prefix")


def library(prefix, name):
    return next(prefix.glob(f"lib*/**/{name}"))


def build_project(source, build, prefix, *flags):
    run("cmake", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}", *flags)
    run("cmake", "--build", build)


@pytest.mark.parametrize(("name", "flag"), [("libtilec.so", "--dynamic"), ("libtilec.a", "--extern-only")])
def test_a_library_offers_only_the_api(prefix, name, flag):
    lines = run("nm", "--defined-only", "--portability", flag, library(prefix, name)).decode().splitlines()
    names = {line.split()[0] for line in lines if not line.endswith(":")}
    assert "tilec_launch" in names
    assert [name for name in names if not name.startswith("tilec_")] == []


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="needs pkg-config")
def test_pkg_config_builds_the_example(prefix, tmp_path):
    folder = library(prefix, "tilec.pc").parent
    flags = run(
        "pkg-config", "--cflags", "--libs", "tilec", env=os.environ | {"PKG_CONFIG_PATH": str(folder)}
    )
    run("cc", ROOT / "examples/c/softmax.c", *flags.decode().split(), "-o", tmp_path / "softmax")
    assert run(tmp_path / "softmax", env=os.environ | {"LD_LIBRARY_PATH": str(folder.parent)}) == SOFTMAX


def test_find_package_builds_the_example(prefix, tmp_path):
    build_project(shutil.copytree(ROOT / "examples/c", tmp_path / "source"), tmp_path / "build", prefix)
    assert run(tmp_path / "build/softmax") == run(tmp_path / "build/softmax_static") == SOFTMAX


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_the_header_is_cxx_too(prefix):
    flags = ["-std=c++11", "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only"]
    assert run("c++", *flags, "-x", "c++", prefix / "include/tilec.h") == b""


def transformer_block(x, to_qkv, from_heads, up, down, heads):
    """PyTorch's own layer, with these weights."""
    import torch

    shape = dict(d_model=x.shape[1], nhead=heads, dim_feedforward=up.shape[1], dtype=torch.float64)
    layer = torch.nn.TransformerEncoderLayer(
        **shape, dropout=0, activation="gelu", norm_first=True, bias=False
    )
    attention = layer.self_attn
    weights = attention.in_proj_weight, attention.out_proj.weight, layer.linear1.weight, layer.linear2.weight
    with torch.no_grad():
        for weight, values in zip(weights, (to_qkv, from_heads, up, down)):
            weight.copy_(torch.from_numpy(values.T))
        return layer(torch.from_numpy(x), torch.ones(len(x), len(x), dtype=torch.bool).triu(1)).numpy()


@pytest.mark.backends("cpu", "cuda")
def test_a_transformer_block_runs_without_the_library(backend, prefix, tmp_path):
    pytest.importorskip("torch")
    source = shutil.copytree(ROOT / "examples/ahead_of_time", tmp_path / "source")
    target = {"cuda": "sm_90,sm_80", "cpu": "avx2" if platform.machine() == "x86_64" else "portable"}[backend]
    build_project(
        source, tmp_path / "build", prefix, "-DCMAKE_C_FLAGS=-O1 -Wall -Wextra -Werror", f"-DTARGETS={target}"
    )
    assert b"tilec_" not in run("nm", tmp_path / "build/block")

    random = np.random.default_rng(0)
    shapes = [(100, 128), (128, 384), (128, 128), (128, 512), (512, 128)]
    inputs = [(random.standard_normal(shape) / math.sqrt(shape[0])).astype(np.float32) for shape in shapes]
    output = run(tmp_path / "build/block", input=b"".join(array.tobytes() for array in inputs))
    want = transformer_block(*(array.astype(np.float64) for array in inputs), heads=4)
    error = np.linalg.norm(np.frombuffer(output, np.float32).reshape(want.shape) - want) / np.linalg.norm(
        want
    )
    print(f"relative error: {error:.2g}")
    assert error < (5e-3 if backend == "cuda" else 1e-5)  # a GPU multiplies float32 as tf32


def test_ready_made_operations_as_c_functions(prefix, tmp_path):
    source = shutil.copytree(ROOT / "examples/operations", tmp_path / "source")
    build_project(
        source, tmp_path / "build", prefix, "-DCMAKE_C_FLAGS=-O0 -Wall -Werror", "-DTARGETS=portable"
    )
    assert run(tmp_path / "build/shift_rows").split() == [b"%d" % -sum(range(width)) for width in (64, 128)]


def test_ready_made_operations_build_for_a_gpu(prefix, tmp_path):
    source = shutil.copytree(ROOT / "examples/operations", tmp_path / "source")
    build_project(source, tmp_path / "build", prefix, "-DCMAKE_C_FLAGS=-O0 -Wall -Werror", "-DTARGETS=sm_90")
    assert b" T group_gemm\n" in run("nm", tmp_path / "build/liboperations.a")
