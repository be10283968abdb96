"""One model under one compiler, for models.py: each line of input names a job, and is answered with a line of JSON.

The cold start is the first step under `torch.compile`. These parts of it are timed:

    compiling   how long the main process spends on kernels or waits for them; without workers, all that they take
    tuning      each kernel's first call, in which Inductor times its configurations
"""

from __future__ import annotations

import collections
import contextlib
import copy
import fcntl
import json
import sys
import time
import warnings
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
import transformers
from harness import error, wall_seconds
from torch import Tensor
from torch._inductor import async_compile, config
from torch._inductor.runtime.triton_heuristics import CachingAutotuner


def build(name: str, device: str, layers: int) -> tuple[torch.nn.Module, Tensor]:
    """A model in training mode, without dropout so that runs can be compared, and a batch for it."""
    batch, length, images = (8, 512, 32) if device == "cuda" else (2, 128, 4)
    if name == "resnet50":
        sizes = transformers.ResNetConfig(depths=[min(depth, layers) for depth in (3, 4, 6, 3)])
        return transformers.ResNetModel(sizes), torch.randn(images, 3, 224, 224)
    llama = {
        "hidden_size": 768,
        "intermediate_size": 2048,
        "num_attention_heads": 12,
        "num_key_value_heads": 4,
    }
    sizes = {
        "gpt2": lambda: transformers.GPT2Config(
            n_layer=layers, attn_pdrop=0.0, embd_pdrop=0.0, resid_pdrop=0.0
        ),
        "bert": lambda: transformers.BertConfig(
            num_hidden_layers=layers, hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0
        ),
        "llama": lambda: transformers.LlamaConfig(num_hidden_layers=layers, **llama),
    }[name]()
    sizes.use_cache = False
    return transformers.AutoModel.from_config(sizes), torch.randint(sizes.vocab_size, (batch, length))


class Training:
    def __init__(self, name: str, device: str, layers: int, lock_path: str) -> None:
        self.device, self.lock_path = device, lock_path
        self.seconds: dict[str, list[float]] = collections.defaultdict(list)
        torch.manual_seed(0)
        with torch.device(device):
            self.model, self.inputs = build(name, device, layers)
            self.weights = torch.randn_like(self.model(self.inputs).last_hidden_state)
        self.compiled = torch.compile(self.model)

    @contextlib.contextmanager
    def timed(self, part: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[part].append(time.perf_counter() - started)

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Has the device to itself. The time in the queue counts for nothing."""
        with open(self.lock_path, "w") as lock:
            with self.timed("queue"):
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def step(self, model: Any, inputs: Tensor | None = None) -> Tensor:
        model.zero_grad()
        output = model(self.inputs if inputs is None else inputs).last_hidden_state
        (output * self.weights).sum().backward()
        return output.detach()

    def watch_first_calls(self, stack: contextlib.ExitStack) -> None:
        called, run = set(), CachingAutotuner.run

        def first_run(kernel: CachingAutotuner, *args: Any, **kwargs: Any) -> Any:
            if kernel in called:
                return run(kernel, *args, **kwargs)
            called.add(kernel)
            with self.turn():
                wall_seconds(lambda: None, self.device)  # earlier kernels' time is not this one's
                with self.timed("tuning"):
                    return run(kernel, *args, **kwargs)

        stack.enter_context(mock.patch.object(CachingAutotuner, "run", first_run))

    def watch_compiling(self, stack: contextlib.ExitStack) -> None:
        for name in ("triton", "cpp_pybinding", "wait"):
            timed = self.timed("compiling")(getattr(async_compile.AsyncCompile, name))
            stack.enter_context(mock.patch.object(async_compile.AsyncCompile, name, timed))

    def in_float64(self) -> tuple[Tensor, Tensor]:
        model = copy.deepcopy(self.model).double()
        output = self.step(model, self.inputs.double() if self.inputs.is_floating_point() else self.inputs)
        return output, gradients(model)

    def start(self) -> dict[str, Any]:
        """The errors are those of the output and of the gradients."""
        expected = self.step(self.model), gradients(self.model)
        with self.turn():
            eager_errors = list(map(error, expected, self.in_float64()))
            torch.cuda.empty_cache()
        self.seconds.clear()
        outputs = []
        with contextlib.ExitStack() as stack:
            self.watch_first_calls(stack)
            self.watch_compiling(stack)
            cold = wall_seconds(lambda: outputs.append(self.step(self.compiled)), self.device)
        return {part: sum(self.seconds[part]) for part in ("compiling", "tuning")} | {
            "cold": cold - sum(self.seconds["queue"]),
            "errors": list(map(error, (outputs[0], gradients(self.model)), expected)),
            "eager_errors": eager_errors,
        }

    def time(self) -> dict[str, float]:
        """The best of a few steps, in milliseconds."""

        def best(model: Any) -> float:
            repeats = 3 if self.device == "cuda" else 1
            return 1e3 * min(wall_seconds(lambda: self.step(model), self.device) for _ in range(repeats))

        with self.turn():
            return {"eager": best(self.model), "step": best(self.compiled)}

    def profile(self) -> dict[str, float]:
        """Each generated kernel's milliseconds in a step: the best of a few."""
        activity = getattr(torch.profiler.ProfilerActivity, self.device.upper())
        best: dict[str, float] = {}
        for _ in range(3):
            with self.turn(), torch.profiler.profile(activities=[activity]) as profiler:
                wall_seconds(lambda: self.step(self.compiled), self.device)
            for event in profiler.key_averages():
                if "_fused" in event.key:
                    spent = (event.device_time_total if self.device == "cuda" else event.cpu_time_total) / 1e3
                    best[event.key] = min(spent, best.get(event.key, spent))
        return best


def gradients(model: torch.nn.Module) -> Tensor:
    """A parameter that the output does not depend on has none in eager PyTorch, and zeros when compiled."""
    found = (torch.zeros_like(each) if each.grad is None else each.grad for each in model.parameters())
    return torch.cat([each.flatten() for each in found])


def main() -> None:
    name, device, layers, config.cpu_backend, lock_path = sys.argv[1:]
    torch.backends.cudnn.allow_tf32 = False
    warnings.simplefilter("ignore", UserWarning)
    training = Training(name, device, int(layers), lock_path)
    for job in sys.stdin:
        print(json.dumps(getattr(training, job.strip())()), flush=True)


if __name__ == "__main__":
    main()
