"""Runs other projects' benchmarks, unchanged, under tilec and under Triton, and prints Triton's time over tilec's.

    python tools/outside_benchmarks.py liger CHECKOUT [names...]        # Liger-Kernel's; it must be installed
    python tools/outside_benchmarks.py tutorials FOLDER [names...]      # Triton's python/tutorials

Only their sweeps are thinned, and `do_bench` shortened. The scripts run side by side, since Triton takes minutes
to compile them; one that is about to time something suspends the others meanwhile.
"""

from __future__ import annotations

import argparse
import contextlib
import fcntl
import json
import os
import runpy
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

# Those that time PyTorch's compiler, another language or a whole model rather than Liger's Triton kernels.
NOT_TRITON = ("sm90", "megatron", "model_configs", "mhc_lm", "po_loss.py", "kto_loss", "distill_")
LIGER_SIZE = 2048
TUTORIAL_SIZES = {"03": (1024, 2560, 4096), "06": (4096,), "08": (256, 1024), "09": (512, 4096)}
SHARDS = {"06": 10, "09": 6}


class Timer:
    """Stands in for `do_bench`, and writes a line for each case that is timed under a label."""

    def __init__(self, folder: Path, compiler: str) -> None:
        self.folder, self.compiler, self.label, self.depth = folder, compiler, "", 0
        self.is_alone = False

    def signal_others(self, number: int) -> None:
        for path in self.folder.glob("*.worker"):
            if int(path.stem) != os.getpid():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(path.stem), number)

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        if self.is_alone:
            yield
            return
        with open(self.folder / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                self.is_alone = True
                self.signal_others(signal.SIGSTOP)
                yield
            finally:
                self.is_alone = False
                self.signal_others(signal.SIGCONT)

    def __call__(
        self, call: Callable[[], Any], quantiles: Any = None, grad_to_none: Any = (), **_: Any
    ) -> Any:
        def run() -> None:
            for tensor in grad_to_none or ():
                tensor.grad = None
            call()

        is_case = self.depth == 0 and self.label  # or else Triton's tuner is calling
        self.depth += 1
        try:
            if self.compiler == "triton":
                run()  # tilec's tuner has its own clock, so its first call must be alone too
            with self.alone():
                run()
                milliseconds = best_milliseconds(run) if is_case else median_milliseconds(run, 4)
                if is_case:
                    self.record(time=milliseconds, kernels=kernel_milliseconds(run))
        finally:
            self.depth -= 1
        return [milliseconds] * len(quantiles) if quantiles else milliseconds

    def record(self, **row: Any) -> None:
        with open(self.folder / f"{self.compiler}.rows", "a") as rows:
            rows.write(json.dumps({"name": self.label, **row}) + "\n")

    def case(self, label: str, call: Callable[[], Any]) -> None:
        import torch

        self.label = label
        try:
            call()
        except Exception:
            self.record(failed=traceback.format_exc()[-400:])
        self.label = ""
        torch.cuda.empty_cache()


def events_round(call: Callable[[], Any]) -> tuple[Any, Any, Any]:
    import torch

    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    result = call()
    end.record()
    return start, end, result


def median_milliseconds(call: Callable[[], Any], budget: float) -> float:
    """As `do_bench` has it: device time between two events, with the L2 cache flushed before each run."""
    import torch

    flushed = torch.empty(256 << 20, dtype=torch.int8, device="cuda")
    times: list[float] = []
    while sum(times) + 0.1 * len(times) < budget:
        pairs = [(flushed.zero_(), events_round(call)[:2])[1] for _ in range(3)]
        torch.cuda.synchronize()
        times += [start.elapsed_time(end) for start, end in pairs]
    return statistics.median(times)


def best_milliseconds(call: Callable[[], Any]) -> float:
    """Each round follows a pause, in which the GPU recovers the clock that tuning or another case cost it."""
    rounds: list[float] = []
    while len(rounds) < 3 and sum(rounds) < 20:
        time.sleep(0.03)
        rounds.append(median_milliseconds(call, 10))
    return min(rounds)


def kernel_milliseconds(call: Callable[[], Any]) -> dict[str, float]:
    """Each Triton kernel's share of a call. The GPU is kept waiting first, so that the host's time stays out."""
    import torch
    from triton.runtime.jit import JITFunction

    plain, launches = JITFunction.run, []

    def timed(self: Any, *args: Any, **kwargs: Any) -> Any:
        start, end, result = events_round(lambda: plain(self, *args, **kwargs))
        launches.append((self.__name__, start, end))
        return result

    best: dict[str, float] = {}
    JITFunction.run = timed
    try:
        for _ in range(2):
            launches.clear()
            torch.cuda._sleep(3_000_000)
            call()
            torch.cuda.synchronize()
            for name in {name for name, _, _ in launches}:
                total = sum(start.elapsed_time(end) for other, start, end in launches if other == name)
                best[name] = min(best.get(name, total), total)
    finally:
        JITFunction.run = plain
    return best


def run_liger(timer: Timer, script: Path, shard: int) -> None:
    import benchmark_model_configs
    import utils

    def run_benchmarks(bench_test_fn: Any, kernel_name: str, metric_name: str, **plan: Any) -> None:
        sizes = [x for x in plan["x_values"] if x == LIGER_SIZE] or plan["x_values"][:1]
        providers = [name for name in plan["kernel_providers"] if name.startswith("liger")][:1]
        modes = plan.get("kernel_operation_modes", [""])
        left_out = ("no-grad-forward", "full") if "backward" in modes else ("no-grad-forward",)
        modes = [mode for mode in modes if mode not in left_out]
        extras = (plan.get("extra_benchmark_configs") or [None])[:1]
        for case in product(sizes, providers, modes, extras) if metric_name == "speed" else ():
            label = f"{kernel_name} {case[2]} {plan['x_name']}={case[0]}"
            timer.case(label, lambda case=case: bench_test_fn(utils.SingleBenchmarkRunInput(*case)))

    utils.run_benchmarks = run_benchmarks
    benchmark_model_configs.estimate_kernel_peak_memory = lambda probe_fn: 1 << 28  # it only bounds the sweep
    runpy.run_path(str(script), run_name="__main__")


def run_persistent_products(timer: Timer, script: Path, shard: int) -> None:
    """This tutorial times with a profiler, so each of its functions is handed to `do_bench` instead."""
    names = runpy.run_path(str(script))["bench"].__globals__
    calls: list[tuple[str, Any]] = []
    for size in TUTORIAL_SIZES["09"]:

        def bench_fn(
            label: str, _reps: int, _warmup: int, function: Any, *args: Any, size: int = size
        ) -> None:
            if label not in ("cublas", "torch"):
                calls.append((label, function))
                if [*dict(calls)].index(label) == shard:
                    timer.case(f"09 {label} K={size}", lambda: timer(lambda: function(*args)))

        names["bench_fn"] = bench_fn
        names["bench"](size, names["torch"].float16)


def run_tutorial(timer: Timer, script: Path, shard: int) -> None:
    import triton.testing

    number = script.name[:2]
    if number == "09":
        return run_persistent_products(timer, script, shard)

    def run(mark: Any, **_: Any) -> None:
        plots = mark.benchmarks if isinstance(mark.benchmarks, list) else [mark.benchmarks]
        for plot in plots[shard :: SHARDS.get(number, 1)]:
            for size, line in product(TUTORIAL_SIZES[number], plot.line_vals):
                if line.startswith("triton") and not ("fp8" in line and plot.args.get("mode") == "bwd"):
                    arguments = dict.fromkeys(plot.x_names, size) | {plot.line_arg: line} | plot.args
                    name = plot.plot_name.replace("fused-attention-batch4-head32-", "")
                    timer.case(f"{number} {name} {line} {size}", lambda given=arguments: mark.fn(**given))

    triton.testing.Mark.run = run
    runpy.run_path(str(script), run_name="__main__")


def tasks_of(options: argparse.Namespace) -> list[tuple[Path, int]]:
    if options.suite == "liger":
        scripts = (options.checkout / "benchmark/scripts").glob("benchmark_*.py")
        tasks = [(path, 0) for path in scripts if not any(word in path.name for word in NOT_TRITON)]
    else:
        scripts = (path for path in options.checkout.glob("*.py") if path.name[:2] in TUTORIAL_SIZES)
        tasks = [(path, shard) for path in scripts for shard in range(SHARDS.get(path.name[:2], 1))]
    return sorted(task for task in tasks if any(name in task[0].name for name in options.names or [""]))


def work(timer: Timer, run: Callable[[Timer, Path, int], None], script: Path, shard: int) -> None:
    """In a forked process, which has not touched the GPU yet."""
    mark = timer.folder / f"{os.getpid()}.worker"
    try:
        with open(timer.folder / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            mark.touch()
        sys.argv = [str(script)]
        with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
            run(timer, script, shard)
    except BaseException:
        timer.label = f"{script.name} {shard}"
        timer.record(failed=traceback.format_exc()[-400:])
    finally:
        mark.unlink()
        os._exit(0)


def serve(options: argparse.Namespace) -> None:
    """Imports what is slow to import once, then forks a process for each task."""
    import torch
    import triton.testing

    torch.set_num_threads(1)
    triton.testing.do_bench = timer = Timer(options.folder, options.compiler)
    if options.suite == "liger":
        sys.path[:0] = [str(options.checkout / "src"), str(options.checkout / "benchmark/scripts")]
        import transformers.models.llama.modeling_llama  # noqa: F401
    running = 0
    for script, shard in tasks_of(options):
        if running == options.jobs:
            os.wait()
            running -= 1
        if os.fork() == 0:
            work(timer, run_liger if options.suite == "liger" else run_tutorial, script, shard)
        running += 1
    for _ in range(running):
        os.wait()


def read_rows(path: Path) -> dict[str, dict[str, Any]]:
    rows = map(json.loads, path.read_text().splitlines() if path.exists() else ())
    return {row["name"]: row for row in rows}


def report(folder: Path) -> None:
    ours, theirs = read_rows(folder / "tilec.rows"), read_rows(folder / "triton.rows")
    ratios = defaultdict(list)
    for name in sorted(ours | theirs):
        mine, other = ours.get(name, {}), theirs.get(name, {})
        if "time" not in mine or "time" not in other:
            causes = [
                row.get("failed", "not run").strip()[-90:] for row in (mine, other) if "time" not in row
            ]
            print(f"{name:60} tilec {mine.get('time')}, Triton {other.get('time')}: {causes}")
            continue
        ratios[name.split()[0]].append(ratio := other["time"] / mine["time"])
        shared = sorted(mine["kernels"].keys() & other["kernels"].keys())
        kernels = [f"{each} {other['kernels'][each] / mine['kernels'][each]:.2f}" for each in shared]
        print(f"{name:60} {mine['time'] * 1e3:9.1f} us {ratio:5.2f}x  ", ", ".join(kernels))
    ratios["all"] = [ratio for group in ratios.values() for ratio in group]
    for group, values in ratios.items():
        if values:
            print(
                f"{group:32} {len(values):3} cases {statistics.geometric_mean(values):.2f}x (worst {min(values):.2f}x)"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", choices=["liger", "tutorials"])
    parser.add_argument("checkout", type=Path)
    parser.add_argument("names", nargs="*", help="only the scripts with one of these in their names")
    parser.add_argument("--jobs", type=int, default=8, help="processes for each compiler")
    parser.add_argument("--seconds", type=float, default=600, help="report what there is after this long")
    parser.add_argument("--folder", type=Path, help="keeps the times")
    parser.add_argument("--compiler", choices=["tilec", "triton"], help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    if options.compiler:
        return serve(options)
    with tempfile.TemporaryDirectory() as temporary:
        folder, deadline = options.folder or Path(temporary), time.monotonic() + options.seconds
        folder.mkdir(exist_ok=True)
        servers = [
            subprocess.Popen(
                [sys.executable, *runner, *sys.argv, "--folder", str(folder), "--compiler", compiler],
                process_group=0,
            )
            for compiler, runner in (("triton", []), ("tilec", ["-m", "tilec"]))
        ]
        for server in servers:
            try:
                server.wait(max(deadline - time.monotonic(), 0))
            except subprocess.TimeoutExpired:
                os.killpg(server.pid, signal.SIGKILL)
        report(folder)


if __name__ == "__main__":
    main()
