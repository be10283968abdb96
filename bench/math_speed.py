"""Times math functions on one CPU core, on float32 data that stays in its cache, beside PyTorch's.

python -m tilec bench/math_speed.py [NAME...]
"""

import os
import sys
import timeit
from collections.abc import Callable

os.environ["OMP_NUM_THREADS"] = os.environ["TILEC_THREADS"] = "1"

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

COUNT = 1 << 16
NAMES = "exp exp2 expm1 log log2 log1p sin cos erf tanh rsqrt atan lgamma".split()


@triton.jit
def kernel(FUNCTION: tl.constexpr, out, x):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + at, FUNCTION(tl.load(x + at)))


def nanoseconds(call: Callable[[], object]) -> float:
    call()
    return min(timeit.repeat(call, number=5, repeat=40)) / 5 / COUNT * 1e9


def compare(name: str) -> None:
    x, out = torch.rand(COUNT) * 4, torch.empty(COUNT)
    function, peer = getattr(libdevice, name), getattr(torch, name)
    ours = nanoseconds(lambda: kernel[(COUNT // 1024,)](function, out, x))
    theirs = nanoseconds(lambda: peer(x, out=out))
    print(f"{name:8} {ours:6.3f} ns an element; PyTorch {theirs:6.3f}; {theirs / ours:5.2f}x")


if __name__ == "__main__":
    for name in sys.argv[1:] or NAMES:
        compare(name)
