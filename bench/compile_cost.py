"""tilec's own share of compiling each workload's kernels: all but the C compiler or the driver's assembler.

    python -m tilec bench/compile_cost.py cpu [NAME...]     # from source to C text
    python -m tilec bench/compile_cost.py sim [NAME...]     # from source to PTX for sm_90, with no GPU

No kernel runs. A row is the workload's costliest kernel and configuration: the best of five compilations, and
how far one of them raises the process's peak of resident memory. Needs Linux with glibc.
"""

from __future__ import annotations

import argparse
import ctypes
import os
import re
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

sys.path.insert(0, str(Path(__file__).parent))

import triton
from harness import WORKLOADS, Workload
from measure import load_workloads


def kernels_of(make: Workload) -> list[Any]:
    """Runs a workload with each launch replaced by its compilation, in every configuration."""
    compiled: list[Any] = []

    def compile_only(kernel: Any, grid: Any, *args: Any, **kwargs: Any) -> None:
        made = kernel.warmup(*args, grid=grid, **kwargs)
        compiled.extend(made if isinstance(made, list) else [made])

    def bind(kernel: Any, grid: Any) -> Any:
        return partial(compile_only, kernel, grid)

    with (
        mock.patch.object(triton.runtime.JITFunction, "__getitem__", bind),
        mock.patch.object(triton.runtime.Autotuner, "__getitem__", bind),
    ):
        make("cpu").run()
    return compiled


def resident_mib(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def cost(kernel: Any, stage: str) -> tuple[float, float, int]:
    """Milliseconds, MiB and lines. Asking for a kernel's text runs the whole pipeline again."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident_mib("VmRSS")
    lines = kernel.asm[stage].count("\n")
    memory = resident_mib("VmHWM") - before
    best = float("inf")
    for _ in range(5):
        start = time.thread_time()
        kernel.asm[stage]
        best = min(best, time.thread_time() - start)
    return 1e3 * best, memory, lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("backend", choices=["cpu", "sim"])
    parser.add_argument("names", nargs="*", help="only the workloads whose names start with one of these")
    args = parser.parse_args()
    os.environ["TILEC_BACKEND"] = args.backend
    load_workloads(Path(__file__).parent / "workloads")
    print(f"{'workload':24}{'ms':>8}{'MiB':>8}{'lines':>8}")
    for name, make in WORKLOADS.items():
        if name.startswith(tuple(args.names) or ""):
            stage = "c" if args.backend == "cpu" else "ptx"
            milliseconds, memory, lines = max(cost(kernel, stage) for kernel in kernels_of(make))
            print(f"{name:24}{milliseconds:8.2f}{memory:8.1f}{lines:8}", flush=True)


if __name__ == "__main__":
    main()
