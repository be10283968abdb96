"""Adds two vectors. The manual's commands use this kernel.

python -m tilec examples/add.py
"""

import numpy as np
import triton
import triton.language as tl


@triton.autotune([triton.Config({"BLOCK": size}) for size in (256, 1024, 4096)], key=["n"])
@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n) + tl.load(y + i, mask=i < n), mask=i < n)


if __name__ == "__main__":
    x, y = np.random.default_rng(0).random((2, 5000), dtype=np.float32)
    out = np.empty_like(x)
    add[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, y, out, len(x))
    np.testing.assert_array_equal(out, x + y)
    print(f"add: right, with BLOCK={add.best_config.kwargs['BLOCK']}")
