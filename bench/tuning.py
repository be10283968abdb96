"""How long the tuner's race takes, and what its choice costs beside that of an exhaustive search.

    python -m tilec bench/tuning.py DEVICE [NAME...]

Both searches find their configurations compiled already. The regret is how much slower the race's winner is than
the best configuration, by the exhaustive search's times.
"""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path
from typing import Any
from unittest import mock

sys.path.insert(0, str(Path(__file__).parent))

from harness import WORKLOADS, Case
from measure import load_workloads
from triton.runtime import Autotuner


def tuners_of(case: Case) -> list[Any]:
    with mock.patch.object(Autotuner, "_tune", autospec=True, side_effect=Autotuner._tune) as tune:
        case.run()
    return [call.args[0] for call in tune.call_args_list]


def tune_again(case: Case, tuner: Any, mode: str) -> None:
    """A change of TILEC_TUNE makes new variants, so the first time round only loads them."""
    os.environ["TILEC_TUNE"] = mode
    for _ in range(2):
        tuner.cache.clear()
        case.run()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("names", nargs="*", help="only the workloads whose names start with one of these")
    args = parser.parse_args()
    load_workloads(Path(__file__).parent / "workloads")
    print(f"{'workload':24}{'configs':>8}{'race ms':>10}{'exhaustive ms':>15}{'regret':>8}")
    for name, make in WORKLOADS.items():
        if not name.startswith(tuple(args.names) or ""):
            continue
        case = make(args.device)
        for tuner in tuners_of(case):
            tune_again(case, tuner, "again")
            winner, race = tuner.best_config, tuner.bench_time
            tune_again(case, tuner, "exhaustive")
            times = {config: spread[0] for config, spread in tuner.configs_timings.items()}
            regret = times[winner] / min(times.values()) - 1
            print(
                f"{name:24}{len(times):8}{1e3 * race:10.1f}{1e3 * tuner.bench_time:15.1f}{regret:8.1%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
