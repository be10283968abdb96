"""Compares tilec's targets with a NumPy model on random kernels, and shrinks those that disagree.

python tests/random_programs/fuzz.py --count 100000 --jobs 16
python tests/random_programs/fuzz.py --targets cuda/sm_80 --seconds 60
python tests/random_programs/fuzz.py --replay failures/1234-avx2.txt
"""

import argparse
import os
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

sys.path += [str(Path(__file__).parents[1]), str(Path(__file__).parents[2] / "python")]
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from generate import generate
from launcher import TOO_LARGE, Launcher
from model import run_model
from program import Program
from shrink import shrink
from tiles import Undefined
from writer import THEMES


def defined_program(seed, theme=None):
    """The seed's program and its result, or None. It allows fused multiply-adds wherever they change nothing."""
    program = generate(seed, theme)
    for candidate in (program, replace(program, options=program.options | {"enable_fp_fusion": False})):
        try:
            return candidate, run_model(candidate)
        except Undefined as reason:
            if "inexact product" not in str(reason):
                break
    return None


def investigate(launcher, program, target, failure, seconds):
    """The shrunk program as text, with what goes wrong in a comment."""

    def fails(candidate, expected):
        found = launcher.run(candidate, target, expected)
        return found and found.kind == failure.kind

    program = shrink(program, fails, seconds)
    found = launcher.run(program, target, run_model(program)) or failure
    return "".join(f"# {line}\n" for line in f"{target}: {found.kind}\n{found.details}".splitlines()) + str(
        program
    )


def search(options, job):
    tally, deadline = Counter(), time.monotonic() + options.seconds
    with Launcher(patience=options.patience) as launcher:
        for seed in range(options.seed + job, options.seed + options.count, options.jobs):
            if time.monotonic() > deadline:
                break
            if not (defined := defined_program(seed, options.theme)):
                tally["undefined"] += 1
                continue
            tally["programs"] += 1
            for turns in (group.split("/") for group in options.targets):
                target = turns[seed // options.jobs % len(turns)]
                failure = launcher.run(defined[0], target, defined[1])
                outcome = f"{target}: {failure.kind if failure else 'agrees'}"
                tally[outcome] += 1
                if failure and failure != TOO_LARGE:
                    print(f"seed {seed}, {outcome}", flush=True)
                    if tally[outcome] <= (options.keep if failure.kind in ("wrong", "crash") else 1):
                        seconds = min(options.shrink_seconds, deadline - time.monotonic())
                        options.failures.mkdir(parents=True, exist_ok=True)
                        report = investigate(launcher, defined[0], target, failure, seconds)
                        (options.failures / f"{seed}-{target}.txt").write_text(report)
                    break
    return tally


def replay(options):
    program = Program.parse(options.replay.read_text())
    with Launcher(patience=options.patience) as launcher:
        for target in "/".join(options.targets).split("/"):
            if failure := launcher.run(program, target, run_model(program)):
                print(investigate(launcher, program, target, failure, options.shrink_seconds))
                return 1
    print("every target agrees")
    return 0


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--targets", nargs="+", default=["interp", "sim/sim/sim_80", "native/avx2/portable"],
        help="each program runs on each of these; those joined by / take turns")  # fmt: skip
    add("--seed", type=int, default=0, help="the first")
    add("--count", type=int, default=1000)
    add("--seconds", type=float, default=float("inf"), help="stop after this long")
    add("--jobs", type=int, default=1)
    add("--failures", type=Path, default=Path("failures"), help="the folder for shrunk programs")
    add("--keep", type=int, default=3, help="how many wrong results to shrink for each target and job")
    add("--shrink-seconds", type=float, default=60)
    add("--patience", type=float, default=100, help="seconds after which a launch counts as hung")
    add("--theme", choices=THEMES, help="only programs of this kind")
    add("--replay", type=Path, help="run, and shrink further, a program that was kept")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as cache:
        os.environ["TILEC_CACHE_DIR"] = cache
        if options.replay:
            return replay(options)
        with ProcessPoolExecutor(options.jobs) as pool:
            tally = sum(pool.map(search, [options] * options.jobs, range(options.jobs)), Counter())
    for outcome, count in sorted(tally.items()):
        print(f"{count:8} {outcome}")
    return any(":" in outcome and not outcome.endswith(("agrees", TOO_LARGE.kind)) for outcome in tally)


if __name__ == "__main__":
    sys.exit(main())
