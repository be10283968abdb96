"""Runs a seeded sample of PyTorch's test/inductor/test_torchinductor.py, and counts the outcomes.

    python -m tilec tools/inductor_suite.py FILE ours.log --device cuda --jobs 8
    python tools/inductor_suite.py FILE theirs.log --device cuda --failures-of ours.log    # with Triton

The log has a line before and after each test, so a run that is cut short goes on where it stopped. Needs the
`expecttest` package.
"""

from __future__ import annotations

import argparse
import collections
import json
import multiprocessing
import multiprocessing.connection
import os
import random
import re
import signal
import sys
import time
import unittest
import warnings
from importlib import import_module
from pathlib import Path
from typing import Any

CLASSES = {
    "cpu": ["CpuTests", "SweepInputsCpuTest"],
    "cuda": ["GPUTests", "SweepInputsGPUTest", "TritonCodeGenTests", "RNNTest", "NanCheckerTest"],
}
BREAKS_THE_GPU = re.compile("illegal|misaligned|launch fail|device-side", re.IGNORECASE)
GO_ON = 70  # the exit status of a worker that needs a successor


def read_log(path: Path) -> dict[str, tuple[str, str]]:
    lines = path.read_text().splitlines() if path.exists() else []
    return {test: (outcome, detail) for test, outcome, detail in map(json.loads, lines)}


def write_log(path: Path, test: str, outcome: str, detail: str) -> None:
    with path.open("a") as log:
        log.write(json.dumps([test, outcome, detail]) + "\n")


def sample(options: argparse.Namespace) -> dict[str, unittest.TestCase]:
    warnings.simplefilter("ignore")
    config: Any = import_module("torch._inductor.config")
    config.cpu_backend = options.cpu_backend if options.device == "cpu" else "cpp"
    config.compile_threads = 1
    config.cpp.vec_isa_ok, config.cpp_cache_precompile_headers = (
        True,
        False,
    )  # each would delay the first test
    sys.path.insert(0, str(options.file.parent))
    module = import_module(options.file.stem)
    tests = [
        (f"{kind}.{method}", getattr(module, kind)(method))
        for kind in CLASSES[options.device]
        for method in unittest.defaultTestLoader.getTestCaseNames(getattr(module, kind))
    ]
    random.Random(options.seed).shuffle(tests)
    return dict(tests[: options.count])


def outcome_of(test: unittest.TestCase) -> tuple[str, str]:
    result = unittest.TestResult()
    unittest.TestSuite([test]).run(result)
    if problems := result.errors + result.failures:
        return "failed", problems[0][1][-3000:]
    if result.unexpectedSuccesses:
        return "failed", "it is expected to fail, and passed"
    return "skipped" if result.skipped or result.expectedFailures else "passed", ""


def work(options: argparse.Namespace, done: set[str], taken: Any) -> None:
    tests = [(name, test) for name, test in sample(options).items() if name not in done]
    if options.failures_of:
        outcomes = read_log(options.failures_of)
        tests = [(name, test) for name, test in tests if name in outcomes and outcomes[name][0] == "failed"]
    while time.time() < options.deadline:
        with taken.get_lock():
            index, taken.value = taken.value, taken.value + 1
        if index >= len(tests):
            return
        name, test = tests[index]
        write_log(options.log, name, "failed", "the worker crashed, or the test took too long")
        signal.alarm(options.patience)
        outcome, detail = outcome_of(test)
        write_log(options.log, name, outcome, detail)
        if BREAKS_THE_GPU.search(detail):
            os._exit(GO_ON)


def run_workers(options: argparse.Namespace) -> None:
    processes = multiprocessing.get_context("spawn")
    arguments = options, set(read_log(options.log)), processes.Value("i", 0)
    workers: dict[Any, Any] = {}
    wanted = options.jobs
    while wanted or workers:
        for _ in range(wanted):
            worker = processes.Process(target=work, args=arguments)
            worker.start()
            workers[worker.sentinel] = worker
        ended = workers.pop(multiprocessing.connection.wait(list(workers))[0])
        ended.join()
        wanted = int(ended.exitcode == GO_ON or ended.exitcode < 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("log", type=Path)
    parser.add_argument("--device", choices=CLASSES, default="cpu")
    parser.add_argument("--cpu-backend", default="triton", help="`cpp` gives Inductor's own, for comparison")
    parser.add_argument(
        "--failures-of", type=Path, metavar="LOG", help="run only the tests that failed there"
    )
    parser.add_argument("--count", type=int, default=600)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1e9, help="start no test after this long")
    parser.add_argument("--patience", type=int, default=600, help="seconds that one test may take")
    options = parser.parse_args()
    options.deadline = time.time() + options.seconds
    run_workers(options)
    results = read_log(options.log)
    for test, (outcome, detail) in sorted(results.items()):
        if outcome == "failed":
            print(
                test, *re.findall(r"^[\w.]*(?:Error|Exception|Failed)\b.{0,200}", detail, re.MULTILINE)[-1:]
            )
    counts = collections.Counter(outcome for outcome, _ in results.values())
    print(dict(counts))
    return int(not results or "failed" in counts)


if __name__ == "__main__":
    sys.exit(main())
