"""What TILEC_CHECK=1 costs: each workload's time with the checker and without it, launches and waits included.

    python -m tilec bench/checker.py cpu [names...]

On a GPU, a second table gives the cost of NVIDIA's `compute-sanitizer --tool memcheck`, if that is installed.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

from harness import WORKLOADS, Case, error, wall_seconds
from measure import load_workloads


def best_seconds(case: Case, device: str) -> float:
    case.run()
    deadline, best = time.monotonic() + 0.1, wall_seconds(case.run, device)
    while time.monotonic() < deadline:
        best = min(best, wall_seconds(case.run, device))
    return best


def print_row(name: str, plain: float, checked: float) -> None:
    print(f"{name:28}{1e6 * plain:9.0f} us{1e6 * checked:9.0f} us{checked / plain:8.2f}", flush=True)


def compare(name: str, device: str) -> float:
    """Returns the plain time."""
    case, times = WORKLOADS[name](device), []
    want = (case.exact or case.peer)()
    for setting in ("0", "1"):
        os.environ["TILEC_CHECK"] = setting
        times.append(best_seconds(case, device))
        assert error(case.run(), want) <= case.tolerance
    os.environ["TILEC_CHECK"] = "0"
    print_row(name, *times)
    return times[0]


def compare_sanitizer(plain: dict[str, float]) -> None:
    """The child finds this process's tuning records, and so runs the same configurations."""
    print(f"\n{'':28}{'plain':>12}{'memcheck':>12}{'ratio':>8}", flush=True)
    sanitizer = ["compute-sanitizer", "--tool", "memcheck", "--kernel-name-exclude", "kernel_substring=_ZN"]
    times = [f"{name}={seconds}" for name, seconds in plain.items()]
    subprocess.run([*sanitizer, sys.executable, "-m", "tilec", __file__, "sanitized", *times], check=True)


def main() -> None:
    device, *words = sys.argv[1:]
    load_workloads(Path(__file__).with_name("workloads"))
    if device == "sanitized":
        for name, seconds in (word.split("=") for word in words):
            print_row(name, float(seconds), best_seconds(WORKLOADS[name]("cuda"), "cuda"))
        return
    print(f"{'':28}{'plain':>12}{'checked':>12}{'ratio':>8}")
    names = [name for name in WORKLOADS if not words or any(part in name for part in words)]
    plain = {name: compare(name, device) for name in names}
    if device == "cuda" and shutil.which("compute-sanitizer"):
        compare_sanitizer(plain)


if __name__ == "__main__":
    main()
