"""Trains whole models under `torch.compile`, from empty caches, and checks them against eager PyTorch.

    python bench/models.py cuda [names...]    # tilec beside Triton
    python bench/models.py cpu [names...]     # tilec beside Inductor's C++ back end

Each model and compiler gets a process, running train_model.py. They all start at once and take turns to tune
their kernels; when all are ready, they take turns to time their steps.
Needs the `transformers` package. The weights are random, so nothing is downloaded.
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

MODELS = ("gpt2", "bert", "llama", "resnet50")
CACHES = ("TRITON_CACHE_DIR", "TILEC_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "CUDA_CACHE_PATH")
ROUNDS = {"cuda": 5, "cpu": 12}
TOLERANCE = 1e-5  # on the norm of the difference, relative to that of eager's output or gradients
COLD_START = (
    "cold start {cold:.1f} s (compiling {compiling:.2f}, tuning {tuning:.2f}); errors "
    "{errors[0]:.0e} and {errors[1]:.0e} (eager from float64 {eager_errors[0]:.0e} and {eager_errors[1]:.0e})"
)
STEP = "step {step:.2f} ms (eager {eager:.2f})"


class Trainer:
    """A process of train_model.py, and the figures that it has given."""

    def __init__(self, name: str, label: str, cores: list[int], args: argparse.Namespace) -> None:
        self.name, self.label = name, label
        self.figures: dict[str, Any] = {}
        caches = {variable: str(args.folder / name / label / variable) for variable in CACHES}
        command = [
            *("taskset", "--cpu-list", ",".join(map(str, cores)), sys.executable),
            *(("-m", "tilec") if label == "tilec" else ()),
            str(Path(__file__).with_name("train_model.py")),
            *(name, args.device, str(args.layers), "cpp" if label == "C++" else "triton"),
            str(args.folder / "turn"),
        ]
        self.process = subprocess.Popen(
            command, env=os.environ | caches, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def request(self, job: str) -> None:
        if self.process.poll() is None:
            print(job, file=self.process.stdin, flush=True)

    def answer(self) -> dict[str, Any]:
        """Empty if the process has failed."""
        line = self.process.stdout.readline()
        if not line:
            self.process.wait()
        return json.loads(line or "{}")

    def report(self, form: str) -> None:
        text = form.format(**self.figures) if self.process.poll() is None else "FAILED"
        print(f"{self.name:9} {self.label:7} {text}", flush=True)

    def ask(self, job: str) -> dict[str, Any]:
        self.request(job)
        return self.answer()

    def matches_eager(self) -> bool:
        """An untrained ResNet magnifies rounding, so there is slack as far as eager itself is from float64."""
        pairs = zip(self.figures["errors"], self.figures["eager_errors"])
        return all(error <= TOLERANCE + 2 * eager_error for error, eager_error in pairs)


def measure(trainers: list[Trainer], rounds: int) -> None:
    for trainer in trainers:
        trainer.request("start")
    for trainer in trainers:
        trainer.figures |= trainer.answer()
        trainer.report(COLD_START)
    for _ in range(rounds):
        for trainer in trainers:
            for label, time in trainer.ask("time").items():
                trainer.figures[label] = min(time, trainer.figures.get(label, time))
    for trainer in trainers:
        trainer.report(STEP)


def print_kernels(ours: Trainer, theirs: Trainer) -> None:
    our_times, their_times = ours.ask("profile"), theirs.ask("profile")
    totals = sum(our_times.values()), sum(their_times.values())
    print(f"{ours.name}: {totals[0]:.2f} ms in generated kernels, beside {totals[1]:.2f}")
    for kernel, time in sorted(our_times.items(), key=lambda item: -item[1]):
        beside = their_times.get(kernel)
        print(f"    {time:8.3f} ms {f'{beside / time:5.2f}x' if beside else '':6} {kernel}", flush=True)


def start_trainers(args: argparse.Namespace) -> list[Trainer]:
    """Each compiles with an equal share of the cores, and for a GPU it keeps to them."""
    runs = list(itertools.product(args.names, ["tilec", "Triton" if args.device == "cuda" else "C++"]))
    cores = sorted(os.sched_getaffinity(0))
    share = max(len(cores) // len(runs), 1)
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = str(share if args.workers else 1)
    shares = [cores[index * share : (index + 1) * share] for index in range(len(runs))]
    return [
        Trainer(name, label, own if own and args.device == "cuda" else cores, args)
        for (name, label), own in zip(runs, shares)
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("names", nargs="*", default=MODELS)
    parser.add_argument("--layers", type=int, default=12, help="at most this many in a stack (default: 12)")
    parser.add_argument("--workers", action="store_true", help="compile in Inductor's worker processes")
    parser.add_argument("--kernels", action="store_true", help="list each generated kernel's time in a step")
    parser.add_argument("--folder", type=Path, help="keep the caches, with the kernels' sources, here")
    args = parser.parse_intermixed_args()

    with contextlib.ExitStack() as stack:
        args.folder = args.folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        args.folder.mkdir(parents=True, exist_ok=True)
        trainers = start_trainers(args)
        for trainer in trainers:
            stack.enter_context(trainer.process)
        measure(trainers, ROUNDS[args.device])
        for pair in zip(trainers[::2], trainers[1::2]) if args.kernels else ():
            print_kernels(*pair)
    return (
        0
        if all(trainer.process.returncode == 0 and trainer.matches_eager() for trainer in trainers[::2])
        else 1
    )


if __name__ == "__main__":
    sys.exit(main())
