"""Trains whole models under `torch.compile`, from empty caches, and checks them against eager PyTorch.

    python bench/models.py cuda [names...]    # tilec beside Triton
    python bench/models.py cpu [names...]     # tilec beside Inductor's C++ back end

Each model and compiler gets a process, running train_model.py. For a GPU they all start at once, each on an equal
share of the cores, and take turns on the GPU whenever one times something. For the CPU they run one by one.
Needs the `transformers` package. The weights are random, so nothing is downloaded.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

MODELS = ("gpt2", "bert", "llama", "resnet50")
CACHES = ("TRITON_CACHE_DIR", "TILEC_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "CUDA_CACHE_PATH")
ROUNDS = 5
TOLERANCE = 1e-4  # on the norm of the difference, relative to that of eager's output or gradients


class Trainer:
    """A process of train_model.py, and the figures that it has given."""

    def __init__(self, name: str, label: str, cores: list[int], args: argparse.Namespace) -> None:
        self.label = label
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
        print(job, file=self.process.stdin, flush=True)

    def answer(self) -> dict[str, Any]:
        if line := self.process.stdout.readline():
            return json.loads(line)
        raise RuntimeError(f"the process for {self.label} failed")

    def ask(self, job: str) -> dict[str, Any]:
        self.request(job)
        return self.answer()

    def matches_eager(self) -> bool:
        """Rounding moves a ResNet's inputs across the kinks of its ReLUs, so gradients get the slack that eager needs."""
        slack = 3 * self.figures["eager_gradient_error"]
        return self.figures["output_error"] <= TOLERANCE >= self.figures["gradient_error"] - slack

    def summary(self) -> str:
        return (
            "step {step:.2f} ms (eager {eager:.2f}, generated kernels {generated:.2f}); "
            "cold start {cold:.1f} s (compiling {compiling:.2f}, tuning {tuning:.2f}); errors {output_error:.0e} "
            "and {gradient_error:.0e} (eager from float64 {eager_gradient_error:.0e})"
        ).format(generated=sum(self.figures["kernels"].values()), **self.figures)


def measure(trainers: list[Trainer], at_once: bool) -> None:
    for trainer in trainers if at_once else ():
        trainer.request("start")
    for trainer in trainers:
        trainer.figures |= trainer.answer() if at_once else trainer.ask("start")
    for _ in range(ROUNDS):
        for trainer in trainers:
            for label, time in trainer.ask("time").items():
                trainer.figures[label] = min(time, trainer.figures.get(label, time))
    for trainer in trainers:
        trainer.figures["kernels"] = trainer.ask("profile")


def compare(name: str, shares: list[list[int]], args: argparse.Namespace) -> bool:
    """Prints a model's figures, and says whether tilec's results were right."""
    labels = ["tilec", "Triton" if args.device == "cuda" else "C++"]
    ours, theirs = trainers = [Trainer(name, label, cores, args) for label, cores in zip(labels, shares)]
    try:
        measure(trainers, at_once=args.device == "cuda")
    finally:
        for trainer in trainers:
            trainer.process.communicate()
    lines = [f"{name:9} {trainer.label:7} {trainer.summary()}" for trainer in trainers]
    if args.kernels:
        for kernel, time in sorted(ours.figures["kernels"].items(), key=lambda item: -item[1]):
            beside = theirs.figures["kernels"].get(kernel)
            lines.append(f"    {time:8.3f} ms {f'{beside / time:5.2f}x' if beside else '':6} {kernel}")
    print(*lines, sep="\n", flush=True)
    return ours.matches_eager()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("names", nargs="*", default=MODELS)
    parser.add_argument("--layers", type=int, default=12, help="at most this many in a stack (default: 12)")
    parser.add_argument("--kernels", action="store_true", help="list each generated kernel's time in a step")
    parser.add_argument("--folder", type=Path, help="keep the caches, with the kernels' sources, here")
    args = parser.parse_intermixed_args()

    cores, count = sorted(os.sched_getaffinity(0)), 2 * len(args.names)
    share = len(cores) // count if args.device == "cuda" else 0
    shares = [cores[index * share : (index + 1) * share] or cores for index in range(count)]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(count if share else 1) as threads:
        args.folder = args.folder or Path(folder)
        args.folder.mkdir(parents=True, exist_ok=True)
        pairs = zip(shares[::2], shares[1::2])
        are_right = list(threads.map(lambda name, pair: compare(name, pair, args), args.names, pairs))
    return 0 if all(are_right) else 1


if __name__ == "__main__":
    sys.exit(main())
