"""Times each of `tilec.ops` beside the workload that does its job, on the same tensors: above 1, it is ahead.

    python -m tilec bench/operations.py cpu [names...]

On a GPU both are timed as graphs, and then as plain calls, whose checks and launches may keep the GPU waiting.
"""

import inspect
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

import torch
from harness import WORKLOADS, error, replayable, side_by_side
from measure import load_workloads
from torch import Tensor

from tilec import ops

Call = Callable[[], Tensor]


def layout_of(row_of_block: Tensor) -> ops.BlockLayout:
    counts = row_of_block.bincount()
    return ops.BlockLayout(torch.arange(int(counts.max()), device=counts.device) < counts[None, :, None])


def reduce_rows(
    operation: Callable[..., tuple[Tensor, Tensor]], x: Tensor, row_of_block: Tensor, **_: object
) -> Call:
    layout = layout_of(row_of_block)
    return lambda: operation(x, layout, x.shape[1], flag_slice_only=True)[0][..., 0]


def add_to_rows(x: Tensor, y: Tensor, row_of_block: Tensor, **_: object) -> Call:
    return partial(
        ops.row_wise_add, x, layout_of(row_of_block), y[..., None], x.shape[1], out=torch.empty_like(x)
    )


# Each takes the variables of its workload's `run`.
OPERATIONS: dict[str, Callable[..., Call]] = {
    "sparse_row_sum": partial(reduce_rows, ops.row_wise_sum),
    "sparse_row_max": partial(reduce_rows, ops.row_wise_max),
    "sparse_row_add": add_to_rows,
    "column_sum_square": lambda x, **_: partial(ops.column_sum, x),
    "column_sum_tall": lambda x, **_: partial(ops.column_sum, x),
    "matmul_grouped": lambda x, w, row_starts, **_: partial(ops.group_gemm, x, w, row_starts),
}


def main() -> None:
    device, *names = sys.argv[1:]
    load_workloads(Path(__file__).with_name("workloads"))
    print(f"{'':20}{'workload':>12}{'operation':>12}{'ratio':>8}")
    for name, make in OPERATIONS.items():
        if names and not any(part in name for part in names):
            continue
        case = WORKLOADS[name](device)
        calls = [case.run, make(**inspect.getclosurevars(case.run).nonlocals)]
        for call in calls:
            assert error(call(), (case.exact or case.peer)()) <= case.tolerance
        theirs, ours = side_by_side([replayable(call, device) for call in calls], device)
        line = f"{name:20}{1e6 * theirs:9.0f} us{1e6 * ours:9.0f} us{theirs / ours:8.2f}"
        if device == "cuda":
            theirs, ours = side_by_side(calls, device)
            line += f"{theirs / ours:8.2f} as plain calls"
        print(line, flush=True)


if __name__ == "__main__":
    main()
