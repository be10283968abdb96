"""Whether memory stays flat in a process that lives long: a million launches, then 10,000 compilations.

    python -m tilec bench/memory_growth.py

Each compilation is of a new kernel object, which is then dropped; the C compiler's part comes from the disk
cache. Needs Linux.
"""

import gc
import resource
from collections.abc import Callable
from pathlib import Path

import numpy as np
import triton
import triton.language as tl


def scale(x, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + at, tl.exp(tl.load(x + at, at < n)) * 0.25, at < n)


def resident_mib() -> float:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def watch(label: str, count: int, step: Callable[[], object]) -> None:
    readings = []
    for _ in range(5):
        for _ in range(count // 5):
            step()
        readings.append(f"{resident_mib():.1f}")
    print(f"{count:,} {label}: {', '.join(readings)} MiB after each fifth", flush=True)


def main() -> None:
    x = np.zeros(100, np.float32)
    kernel = triton.jit(scale)
    watch("launches", 1_000_000, lambda: kernel[(2,)](x, 100, 64))
    watch("compilations", 10_000, lambda: triton.jit(scale)[(1,)](x, 100, 128))


if __name__ == "__main__":
    main()
