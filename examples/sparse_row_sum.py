"""Sums the rows of a block-sparse matrix, of which only the present blocks are stored.

python -m tilec examples/sparse_row_sum.py
"""

import numpy as np
import triton
import triton.language as tl


@triton.autotune([triton.Config({"ROWS": rows}) for rows in (16, 32, 64)], key=["SIDE"])
@triton.jit
def row_sum(sums, blocks, first_block, SIDE: tl.constexpr, ROWS: tl.constexpr):
    """Each program walks along one row of blocks, whose blocks are stored one after the other."""
    block_row = tl.program_id(0)
    rows = tl.program_id(1) * ROWS + tl.arange(0, ROWS)
    within_block = rows[:, None] * SIDE + tl.arange(0, SIDE)[None, :]
    total = tl.zeros((ROWS, SIDE), tl.float32)
    for block in range(tl.load(first_block + block_row), tl.load(first_block + block_row + 1)):
        total += tl.load(blocks + block * SIDE * SIDE + within_block)
    tl.store(sums + block_row * SIDE + rows, tl.sum(total, axis=1))


def main():
    random, side = np.random.default_rng(0), 64
    layout = random.random((128, 64)) < 0.25
    blocks = random.random((layout.sum(), side, side), dtype=np.float32)
    first_block = np.concatenate([[0], layout.sum(axis=1).cumsum()])
    sums = np.empty((len(layout), side), np.float32)

    def with_tilec():
        row_sum[lambda meta: (len(layout), side // meta["ROWS"])](sums, blocks, first_block, side)

    def with_numpy():
        totals = np.zeros_like(sums)
        np.add.at(totals, layout.nonzero()[0], blocks.sum(axis=2))
        return totals

    with_tilec()
    np.testing.assert_allclose(sums, with_numpy(), rtol=1e-5)
    ours, theirs = (triton.testing.do_bench(run, return_mode="median") for run in (with_tilec, with_numpy))
    print(
        f"block-sparse row sum: right, {ours:.3f} ms, {blocks.nbytes / ours / 1e6:.0f} GB/s (NumPy: {theirs:.3f} ms)"
    )


if __name__ == "__main__":
    main()
