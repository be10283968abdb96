"""The two Gluon examples on an H100, beside the same source under Triton, and beside cuBLAS and PyTorch's
attention.

python bench/compare.py cuda --workloads bench/gluon
"""

import sys
from pathlib import Path

import torch
from harness import Case, workload

sys.path.insert(0, str(Path(__file__).parents[2] / "examples"))
from gluon_attention import attention  # noqa: E402
from gluon_matmul import matmul  # noqa: E402


def product(device, size):
    a, b = (torch.randn(size, size, device=device, dtype=torch.bfloat16) for _ in range(2))
    return Case(lambda: matmul(a, b), lambda: a @ b, (a, b), tolerance=4e-3, flops=2 * size**3)


@workload
def gluon_matmul_4096(device):
    return product(device, 4096)


@workload
def gluon_matmul_8192(device):
    return product(device, 8192)


def attend(device, causal):
    heads, length, width = 64, 4096, 128
    q, k, v = (torch.randn(1, heads, length, width, device=device, dtype=torch.float16) for _ in range(3))
    return Case(
        lambda: attention(q, k, v, causal),
        lambda: torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal),
        (q, k, v),
        tolerance=1e-3,
        flops=(2 if causal else 4) * heads * length**2 * width,
    )


@workload
def gluon_attention(device):
    return attend(device, causal=False)


@workload
def gluon_attention_causal(device):
    return attend(device, causal=True)
