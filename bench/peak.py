"""The cores' peak rate of float32 multiply-adds, and the share of it that `matmul_square` reaches.

    python -m tilec bench/peak.py

The peak is that of a C loop over registers alone, on one thread for each core. The two take turns.
"""

import ctypes
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

from harness import WORKLOADS, side_by_side
from measure import load_workloads

ROUNDS, CHAINS = 4_000_000, 12
SOURCE = f"""
#ifdef __AVX512F__
typedef float vector __attribute__((vector_size(64)));
#else
typedef float vector __attribute__((vector_size(32)));
#endif
int spin(void) {{
    vector factor = {{1}}, {", ".join(f"sum{i} = {{{i}}}" for i in range(CHAINS))};
    for (int round = 0; round < {ROUNDS}; round++) {{
        {" ".join(f'__asm__ volatile("vfmadd231ps %1,%1,%0" : "+v"(sum{i}) : "v"(factor));' for i in range(CHAINS))}
    }}
    return sizeof factor / sizeof(float);
}}
"""


def main():
    with tempfile.TemporaryDirectory() as folder:
        library = str(Path(folder, "spin.so"))
        command = ["cc", "-O2", "-march=native", "-shared", "-fPIC", "-x", "c", "-", "-o", library]
        subprocess.run(command, input=SOURCE, text=True, check=True)
        spin = ctypes.CDLL(library).spin
    load_workloads(Path(__file__).parent / "workloads")
    case, cores = WORKLOADS["matmul_square"]("cpu"), sorted(os.sched_getaffinity(0))

    def spin_on(core):
        os.sched_setaffinity(0, {core})
        spin()

    with ThreadPoolExecutor(len(cores)) as pool:
        calls = [lambda: list(pool.map(spin_on, cores)), case.run, case.peer]
        spinning, ours, theirs = side_by_side(calls, "cpu", rounds=15)
    peak = 2 * ROUNDS * CHAINS * spin() * len(cores) / spinning
    print(f"peak     {peak / 1e9:6.0f} GFLOP/s on {len(cores)} cores")
    for name, seconds in [("tilec", ours), ("PyTorch", theirs)]:
        print(f"{name:8} {case.flops / seconds / 1e9:6.0f} GFLOP/s, {case.flops / seconds / peak:.0%} of it")


if __name__ == "__main__":
    main()
