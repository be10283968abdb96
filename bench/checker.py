"""What TILEC_CHECK=1 costs: each workload's time with the checker and without it, launches and waits included.

python -m tilec bench/checker.py cpu [names...]
"""

import os
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

from harness import WORKLOADS, error, wall_seconds
from measure import load_workloads


def main() -> None:
    device, *names = sys.argv[1:]
    load_workloads(Path(__file__).with_name("workloads"))
    print(f"{'':28}{'plain':>12}{'checked':>12}{'ratio':>8}")
    for name, make in WORKLOADS.items():
        if names and not any(part in name for part in names):
            continue
        case, times = make(device), []
        for setting in ("0", "1"):
            os.environ["TILEC_CHECK"] = setting
            assert error(case.run(), (case.exact or case.peer)()) <= case.tolerance
            deadline, best = time.monotonic() + 0.2, wall_seconds(case.run, device)
            while time.monotonic() < deadline:
                best = min(best, wall_seconds(case.run, device))
            times.append(best)
        print(
            f"{name:28}{1e6 * times[0]:9.0f} us{1e6 * times[1]:9.0f} us{times[1] / times[0]:8.2f}", flush=True
        )


if __name__ == "__main__":
    main()
