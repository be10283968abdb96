"""Finds the largest error of a float32 function over all 2^32 arguments, against tilec's own float64 function.

    python -m tilec tests/prelude/every_float.py cpu|cuda [NAME...]

It takes about ten CPU-seconds for each function. An error of inf means that a NaN or an infinity was wrong.
"""

import sys

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

NAMES = """exp exp2 exp10 expm1 log log2 log1p sqrt rsqrt sin cos tan sinpi cospi asin acos atan sinh cosh tanh asinh
acosh atanh erf erfc erfcx normcdf""".split()
PROGRAMS, BLOCK = 1 << 14, 1 << 10


@triton.jit
def worst_kernel(
    FUNCTION: tl.constexpr, out, FLUSHES: tl.constexpr, STEPS: tl.constexpr, BLOCK: tl.constexpr
):
    worst = tl.zeros([BLOCK], tl.float64)
    for step in range(STEPS):
        x = ((tl.program_id(0) * STEPS + step) * BLOCK + tl.arange(0, BLOCK)).to(tl.float32, bitcast=True)
        got, expected = FUNCTION(x), FUNCTION(x.to(tl.float64))
        binade = (expected.to(tl.int64, bitcast=True) & (0x7FF << 52)).to(tl.float64, bitcast=True)
        error = tl.abs(got - expected) * 2.0**23 / tl.clamp(binade, 2.0**-126, 2.0**127)
        is_right = (got == expected.to(tl.float32)) | ((got != got) & (expected != expected))
        if FLUSHES:
            is_right |= (tl.abs(x) < 2.0**-126) | (tl.abs(expected) < 2.0**-126)
        worst = tl.maximum(worst, tl.where(is_right, 0, tl.where(error == error, error, float("inf"))))
    tl.store(out + tl.program_id(0), tl.max(worst, 0))


def main(device, *names):
    out = torch.empty(PROGRAMS, dtype=torch.float64, device=device)
    for name in names or NAMES:
        flushes = device == "cuda" and name in ("exp2", "sqrt", "rsqrt")
        worst_kernel[(PROGRAMS,)](getattr(libdevice, name), out, flushes, 2**32 // PROGRAMS // BLOCK, BLOCK)
        print(f"{name:8} {max(out.max().item(), 0.5):5.2f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
