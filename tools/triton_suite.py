"""Runs a seeded sample of Triton's own tests, or a library's, and counts the outcomes.

    python -m tilec tools/triton_suite.py CHECKOUT [--device cuda] [--jobs 8] [--sample 20] [-k PATTERN]

CHECKOUT is a clone of triton-lang/triton-cpu, whose tests have a device switch, or of a library whose
test files --suites names. Nothing in it is changed. Without `-m tilec`, a library's tests run on Triton.
Workers are processes, and one that crashes is started again after the test that it was running.
"""

from __future__ import annotations

import argparse
import collections
import importlib.util
import json
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import pytest

SUITES = (
    "core standard random conversions block_pointer tensor_descriptor tuple libdevice annotations".split()
)

# A failure in a statement that matches this is about Triton's own IR or assembly text.
READS_TEXT = re.compile(r"\basm\b|ptx|ttir|ttgir|llir|\bIR\b")
TEXT_ERRORS = (AssertionError, LookupError, ValueError)

# Where such a statement is not the first to fail.
READS_TEXT_TOO = {"test_poison_return", "test_enable_reflect_ftz", "test_override_arch", "test_unroll_attr"}

# These expect an error where tilec runs the kernel on purpose: see docs/compatibility.md.
EXPECTS_REFUSAL = re.compile(
    r"test_call\[.*noinline|test_pointer_arguments\[cpu\]"
    r"|(test_tensor_descriptor_reduce.*float16-m(in|ax)|test_typeconvert_upcast\[float8e4b15|test_num_ctas_pre_sm90)"
    r".*DID NOT RAISE"
)

# These make a CUDA tensor whatever the device is.
NEEDS_GPU = re.compile("not compiled with CUDA|No CUDA GPUs|no pinned memory|^test_zero_strided_tensors")

CONTEXT_IS_BROKEN = 70  # how a worker exits after a fault that its GPU context does not survive


def load_module(name: str, path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def fresh_knobs(**_: object) -> tuple[Callable[[], ModuleType], Callable[[], None]]:
    environment = dict(os.environ)

    def restore() -> None:
        os.environ.clear()
        os.environ.update(environment)

    return lambda: importlib.import_module("triton.knobs"), restore


def load_test_support(checkout: Path) -> None:
    """The tests import their helpers from inside the `triton` package, so those are lent to tilec's."""
    knobs: Any = importlib.import_module("triton.knobs")
    knobs.nvidia = SimpleNamespace(ptxas=SimpleNamespace(version="12.8"))
    vars(importlib.import_module("triton.runtime._allocation"))["NullAllocator"] = lambda: None
    load_module("triton.tools.mxfp", checkout / "python/triton/tools/mxfp.py")
    support = load_module("triton._internal_testing", checkout / "python/triton/_internal_testing.py")
    vars(support)["_fresh_knobs_impl"] = fresh_knobs


def blank_missing_stages() -> list[str]:
    """Triton's own stages read as empty text, so that a test which fetches one before it compares values
    gets as far as comparing them. Returns a list to which each such reading is added."""
    stages: Any = importlib.import_module("triton.compiler.compiler").Stages
    read, missed = stages.__getitem__, []
    stages.__getitem__ = lambda self, name: read(self, name) if name in self else missed.append(name) or ""
    return missed


def outcome_of(
    item: pytest.Item, report: pytest.TestReport, failure: pytest.ExceptionInfo[Any] | None
) -> str:
    if not report.failed or failure is None:
        return report.outcome
    statement = [str(entry.statement) for entry in failure.traceback if entry.path == item.path][-1:]
    if statement and READS_TEXT.search(statement[0]) and failure.errisinstance(TEXT_ERRORS):
        return "reads text"
    text = f"{item.name} {failure.value}"
    if item.config.getoption("device", None) == "cpu" and NEEDS_GPU.search(text):
        return "skipped"
    if EXPECTS_REFUSAL.match(text):
        return "expects refusal"
    return "reads text" if item.name.partition("[")[0] in READS_TEXT_TOO else "failed"


class Worker:
    """A pytest plugin that runs one share of the tests, and writes a line before and after each."""

    def __init__(self, options: argparse.Namespace, missed_stages: list[str]) -> None:
        self.options, self.missed_stages = options, missed_stages
        self.log = Path(options.worker_log)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        random.Random(self.options.seed).shuffle(items)
        if self.options.retry:
            failed = {
                test for test, (outcome, _) in read_logs(self.options.retry).items() if outcome == "failed"
            }
            items[:] = [item for item in items if name_of(item) in failed]
        taken: collections.Counter[str] = collections.Counter()
        sample = []
        for item in items:
            function = item.nodeid.partition("[")[0]
            taken[function] += 1
            if taken[function] <= self.options.sample:
                sample.append((taken[function], item))
        # Every function has its first turn before any has a second, in case the time runs out.
        share = [item for _, item in sorted(sample, key=lambda pair: pair[0])]
        finished = read_logs(self.log.parent)
        items[:] = [
            item for item in share[self.options.worker :: self.options.jobs] if name_of(item) not in finished
        ]

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            write(self.log, f"{Path(report.nodeid).stem}::import", "failed", report.longreprtext[-600:])

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if time.time() > self.options.deadline:
            pytest.exit("out of time", 0)
        write(self.log, name_of(item), "started")
        self.missed_stages.clear()
        signal.alarm(self.options.patience)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "call" or not report.passed:
            detail = call.excinfo.exconly()[:600] if call.excinfo else ""
            detail += f" ({call.duration:.1f} s)"
            outcome = outcome_of(item, report, call.excinfo)
            is_vacuous = outcome == "passed" and self.missed_stages
            write(self.log, name_of(item), "reads text" if is_vacuous else outcome, detail)
            if re.search("illegal|misaligned|launch fail|device-side", detail, re.IGNORECASE):
                os._exit(CONTEXT_IS_BROKEN)
        return report


def name_of(item: pytest.Item) -> str:
    return f"{item.path.stem}::{item.name}"


def write(log: Path, test: str, outcome: str, detail: str = "") -> None:
    with log.open("a") as file:
        print(json.dumps([test, outcome, detail]), file=file)


def read_log(log: Path) -> list[list[str]]:
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def read_logs(folder: Path) -> dict[str, tuple[str, str]]:
    entries = (entry for log in sorted(folder.glob("*.jsonl")) for entry in read_log(log))
    return {test: (outcome, detail) for test, outcome, detail in entries if outcome != "started"}


def run_worker(options: argparse.Namespace) -> int:
    is_simulated = os.environ.get("TILEC_BACKEND") == "sim"
    if options.device == "cpu" and (is_simulated or any("gluon" in suite for suite in options.suites)):
        importlib.import_module("pose_as_hopper").pose()
    is_tritons = (options.checkout / "python/triton").is_dir()
    if is_tritons:
        load_test_support(options.checkout)
    folder = options.checkout / "python/test/unit/language"
    files = [
        str(options.checkout / suite if "/" in suite else folder / f"test_{suite}.py")
        for suite in options.suites
    ]
    flags = ["-q", "--tb=no", "--assert=plain", "-p", "no:cacheprovider", "-W", "ignore", "-k", options.k]
    flags += ["--continue-on-collection-errors"]
    if is_tritons and "/test/" in files[0]:
        flags += ["--confcutdir", str(options.checkout / "python/test"), "--device", options.device]
    return pytest.main(
        [*files, *flags], plugins=[Worker(options, blank_missing_stages() if is_tritons else [])]
    )


def run_share(options: argparse.Namespace, folder: Path, worker: int) -> None:
    log = folder / f"{options.deadline:.0f}-{worker}.jsonl"
    extra = ["--worker", str(worker), "--worker-log", str(log), "--deadline", str(options.deadline)]
    while time.time() < options.deadline:
        before = len(read_log(log))
        run = subprocess.run([sys.executable, *sys.argv, *extra], capture_output=True, text=True, check=False)
        entries = read_log(log)[before:]
        if not entries:
            print(run.stdout[-3000:], run.stderr[-3000:])
        elif entries[-1][1] == "started":
            is_late = run.returncode == -signal.SIGALRM
            write(log, entries[-1][0], "failed", "it took too long" if is_late else "the worker crashed")
            continue
        if not entries or run.returncode != CONTEXT_IS_BROKEN:
            return


def summarize(results: dict[str, tuple[str, str]]) -> None:
    columns = ["passed", "failed", "skipped", "reads text", "expects refusal"]
    counts = collections.Counter((test.partition("::")[0], outcome) for test, (outcome, _) in results.items())
    failures = collections.defaultdict(list)
    for test, (outcome, detail) in sorted(results.items()):
        if outcome == "failed":
            failures[test.partition("[")[0]].append(f"{test}: {detail}")
    for examples in failures.values():
        print(f"{len(examples)} like {examples[0]}\n")
    print(f"{'':24}", *(f"{column:>16}" for column in columns))
    for suite in sorted({suite for suite, _ in counts}):
        print(f"{suite:24}", *(f"{counts[suite, column]:16}" for column in columns))
    totals = collections.Counter(outcome for outcome, _ in results.values())
    print(f"{'all':24}", *(f"{totals[column]:16}" for column in columns))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--suites", nargs="+", default=SUITES, metavar="NAME", help="or a file's path in CHECKOUT"
    )
    parser.add_argument("-k", default="", help="as pytest's")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--sample", type=int, default=sys.maxsize, help="the most cases of one test function")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=1e9, help="start no test after this long")
    parser.add_argument("--patience", type=int, default=600, help="seconds that one test may take")
    parser.add_argument(
        "--save", type=Path, help="a folder for outcomes as they come; a later run adds to it"
    )
    parser.add_argument("--retry", type=Path, help="run only the tests that failed in this saved folder")
    for hidden, kind in [("--worker", int), ("--worker-log", str), ("--deadline", float)]:
        parser.add_argument(hidden, type=kind, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker is not None:
        return run_worker(options)
    options.deadline = time.time() + options.seconds
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(options.jobs) as pool:
        folder = options.save or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        list(pool.map(lambda worker: run_share(options, folder, worker), range(options.jobs)))
        results = read_logs(folder)
    summarize(results)
    return int(not results or any(outcome == "failed" for outcome, _ in results.values()))


if __name__ == "__main__":
    sys.exit(main())
