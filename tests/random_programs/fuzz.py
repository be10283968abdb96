"""Compares tilec's targets with a NumPy model on random kernels, and shrinks those that disagree.

python tests/random_programs/fuzz.py --count 100000 --jobs 16
python tests/random_programs/fuzz.py --targets cuda/sm_80 --seconds 60
python tests/random_programs/fuzz.py --replay failures/1234-avx2.txt
"""

import argparse
import functools
import math
import os
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import replace
from pathlib import Path

sys.path += [str(Path(__file__).parents[1]), str(Path(__file__).parents[2] / "python")]
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MKL_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

from generate import generate
from launcher import TOO_LARGE, UNOPTIMISED, Launcher
from model import run_model
from program import Program
from shrink import shrink
from tiles import Undefined
from writer import THEMES

CPU_TARGETS = ("native", "avx512", "avx2", "portable")
SEEDS_AT_A_TIME = 100


def defined(program):
    """The program and its result, or None. It keeps the freedoms to fuse and to reorder where they change nothing."""
    strict = program.options | {"enable_fp_fusion": False, "reorder_sums": False}
    for candidate in (program, replace(program, options=strict)):
        try:
            return candidate, run_model(candidate)
        except Undefined as reason:
            if "inexact" not in str(reason):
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


def targets_of(options, seed):
    for group in (group.split("/") for group in options.targets):
        target = group[seed // SEEDS_AT_A_TIME % len(group)]
        yield target + UNOPTIMISED * (target in CPU_TARGETS and seed % options.optimise_every != 0)


def keep_failure(options, launcher, program, seed, target, failure):
    print(f"seed {seed}, {target}: {failure.kind}", flush=True)
    options.failures.mkdir(parents=True, exist_ok=True)
    if len([*options.failures.glob(f"*-{target}.txt")]) < options.keep:
        seconds = min(options.shrink_seconds, options.deadline - time.time())
        report = investigate(launcher, program, target, failure, seconds)
        (options.failures / f"{seed}-{target}.txt").write_text(report)


def programs_of(options, seeds, tally):
    for seed in seeds:
        if len((program := generate(seed, options.theme)).source) > options.longest:
            tally["too long"] += 1
        elif found := defined(program):
            yield seed, *found
        else:
            tally["undefined"] += 1


launcher_of_this_job = functools.cache(Launcher)


def search(options, seeds):
    launcher, tally = launcher_of_this_job(options.patience), Counter()
    by_target = defaultdict(dict)
    for seed, program, expected in programs_of(
        options, seeds if time.time() < options.deadline else [], tally
    ):
        tally["programs"] += 1
        for target in targets_of(options, seed):
            by_target[target][seed] = program, target, expected
    for target, launches in by_target.items():
        if target.endswith(UNOPTIMISED):
            launcher.prepare(launches.values())
        for seed, launch in launches.items():
            failure = launcher.run(*launch)
            tally[f"{target}: {failure.kind if failure else 'agrees'}"] += 1
            if failure and failure != TOO_LARGE:
                keep_failure(options, launcher, launch[0], seed, target, failure)
    return tally


def table(tally):
    return "".join(f"{count:8} {outcome}\n" for outcome, count in sorted(tally.items()))


def search_in_parallel(options):
    seeds, tally = range(options.seed, options.seed + options.count), Counter()
    shares = (seeds[first : first + SEEDS_AT_A_TIME] for first in range(0, len(seeds), SEEDS_AT_A_TIME))
    with ProcessPoolExecutor(options.jobs) as pool:
        for share in as_completed([pool.submit(search, options, share) for share in shares]):
            tally += share.result()
            if options.progress:
                options.progress.write_text(table(tally))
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
    add("--seconds", type=float, default=math.inf, help="stop after this long")
    add("--jobs", type=int, default=1)
    add("--optimise-every", type=int, default=1, metavar="N",
        help="build only each Nth program's C as usual, and the rest with -O0, which is far quicker")  # fmt: skip
    add("--longest", type=int, default=math.inf, metavar="N", help="pass over programs of more characters")
    add("--progress", type=Path, help="a file that always holds the counts so far")
    add("--failures", type=Path, default=Path("failures"), help="the folder for shrunk programs")
    add("--keep", type=int, default=10, help="how many failures to shrink for each target")
    add("--shrink-seconds", type=float, default=60)
    add("--patience", type=float, default=100, help="seconds after which a launch counts as hung")
    add("--theme", choices=THEMES, help="only programs of this kind")
    add("--replay", type=Path, help="run, and shrink further, a program that was kept")
    options = parser.parse_args()
    options.deadline = time.time() + options.seconds

    os.environ["TILEC_CACHE_MIB"] = "0"
    if options.replay:
        return replay(options)
    tally = search_in_parallel(options)
    print(table(tally), end="")
    return any(":" in outcome and not outcome.endswith(("agrees", TOO_LARGE.kind)) for outcome in tally)


if __name__ == "__main__":
    sys.exit(main())
