"""Fills the tables that a grouped matrix product reads: each group's sizes, and its operands' addresses.

Group g multiplies the rows `starts[g]:starts[g + 1]` of `x` by the matrix `weights[picks[g]]`.

python -m tilec examples/group_tables.py
"""

import numpy as np
import triton
import triton.language as tl


@triton.jit
def fill_tables(sizes, addresses, x, weights, y, starts, picks, group_count, k, n, GROUPS: tl.constexpr):
    groups = tl.program_id(0) * GROUPS + tl.arange(0, GROUPS)
    exists = groups < group_count
    start = tl.load(starts + groups, mask=exists)
    pick = tl.load(picks + groups, mask=exists) if picks is not None else groups.to(tl.int64)
    shape = (tl.load(starts + groups + 1, mask=exists) - start, n, k)
    operands = (x + start * k, weights + pick * k * n, y + start * n)
    for index in tl.static_range(3):
        tl.store(sizes + 3 * groups + index, shape[index], mask=exists)
        tl.store(addresses + index * group_count + groups, operands[index].to(tl.int64), mask=exists)


def main():
    random, group_count, k, n = np.random.default_rng(0), 4000, 48, 24
    starts = np.concatenate([[0], random.integers(0, 8, group_count).cumsum()])
    picks = random.integers(0, 16, group_count)
    x, weights, y = (np.empty(shape, np.float16) for shape in [(starts[-1], k), (16, k, n), (starts[-1], n)])
    sizes, addresses = np.empty((group_count, 3), np.int32), np.empty((3, group_count), np.int64)

    def with_tilec():
        grid = (triton.cdiv(group_count, 128),)
        fill_tables[grid](sizes, addresses, x, weights, y, starts, picks, group_count, k, n, GROUPS=128)

    def with_numpy():
        firsts = [(x, starts[:-1]), (weights, picks), (y, starts[:-1])]
        return (
            np.stack(np.broadcast_arrays(np.diff(starts), n, k), axis=1),
            np.stack([array.ctypes.data + index * array.strides[0] for array, index in firsts]),
        )

    with_tilec()
    for got, expected in zip((sizes, addresses), with_numpy()):
        np.testing.assert_array_equal(got, expected)
    ours, theirs = (
        1e3 * triton.testing.do_bench(run, return_mode="median") for run in (with_tilec, with_numpy)
    )
    print(f"tables of {group_count} groups: right, {ours:.1f} us (NumPy: {theirs:.1f} us)")


if __name__ == "__main__":
    main()
