"""Sums the columns of a float16 matrix, adding in float32.

python -m tilec examples/column_sum.py
"""

import numpy as np
import triton
import triton.language as tl

TILES = [(8, 256), (16, 128), (64, 32)]


@triton.autotune([triton.Config({"ROWS": r, "COLUMNS": c}) for r, c in TILES], key=["height", "width"])
@triton.jit
def column_sum(sums, matrix, height, width, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    columns = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    total = tl.zeros((COLUMNS,), tl.float32)
    for top in range(0, height, ROWS):
        rows = top + tl.arange(0, ROWS)[:, None]
        tile = tl.load(matrix + rows * width + columns, mask=(rows < height) & (columns < width), other=0)
        total += tl.sum(tile.to(tl.float32), axis=0)
    tl.store(sums + columns, total, mask=columns < width)


def main():
    height, width = 2000, 3000
    matrix = np.random.default_rng(0).random((height, width), dtype=np.float32).astype(np.float16)
    sums = np.empty(width, np.float32)

    def with_tilec():
        column_sum[lambda meta: (triton.cdiv(width, meta["COLUMNS"]),)](sums, matrix, height, width)

    def with_numpy():
        return matrix.sum(axis=0, dtype=np.float32)

    with_tilec()
    np.testing.assert_allclose(sums, with_numpy(), rtol=1e-5)
    ours, theirs = (triton.testing.do_bench(run, return_mode="median") for run in (with_tilec, with_numpy))
    print(f"column sum: right, {ours:.3f} ms, {matrix.nbytes / ours / 1e6:.0f} GB/s (NumPy: {theirs:.3f} ms)")


if __name__ == "__main__":
    main()
