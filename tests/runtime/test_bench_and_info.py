"""`tilec bench` and `tilec info`. No test here depends on how long anything takes."""

import json
import os

import pytest
from runtime_support import PROGRAM, run

SOURCE = """import triton
import triton.language as tl

@triton.autotune([triton.Config({"B": b}, num_warps=2) for b in (64, 128, 4096)], key=["n"])
@triton.jit
def double(x, n, B: tl.constexpr):
    tl.static_assert(B < 4096)
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(x + i, tl.load(x + i, i < n) * 2, i < n)
"""


@pytest.mark.outside
@pytest.mark.backends("cpu", "cuda")
def test_bench_has_a_row_for_each_configuration(backend, tmp_path):
    (tmp_path / "k.py").write_text(SOURCE)
    words = [
        "k.py",
        "fp32[5000]",
        "n=5000",
        "--grid=cdiv(n,B)",
        "--flops=3*n",
        f"--device={backend}",
        "--json",
    ]
    result = json.loads(run(PROGRAM, "bench", *words, cwd=tmp_path))
    assert (result["bytes"], result["flops"]) == (20000, 15000)
    assert result["bytes_ceiling"] > 0 and result["flops_ceiling"] > 0
    rows = [(row["configuration"], row.get("seconds", 0) > 0) for row in result["configurations"]]
    assert rows == [(f"B={b} num_warps=2 num_stages=3", b < 4096) for b in (64, 128, 4096)]


def test_info_lists_the_cpu_and_says_why_there_is_no_gpu():
    settings = {
        "TILEC_BACKEND": "",
        "TILEC_CPU": "portable",
        "TILEC_THREADS": "3",
        "CUDA_VISIBLE_DEVICES": "",
    }
    result = json.loads(run(PROGRAM, "info", "--json", env=os.environ | settings))
    [cpu] = result["devices"]
    assert (cpu["device"], cpu["target"], cpu["processors"]) == ("cpu", "portable", 3)
    assert "NVIDIA driver" in result["cuda_fault"]
    text = run(PROGRAM, "info", env=os.environ | settings).decode()
    assert "target portable, 3 threads" in text and result["cuda_fault"] in text
