"""Trains whole models under `torch.compile`, from empty caches, and checks them against eager PyTorch.

    python bench/models.py cuda [names...]    # tilec beside Triton
    python bench/models.py cpu [names...]     # tilec beside Inductor's C++ back end

Needs the `transformers` package. The weights are random, so nothing is downloaded.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time

MODELS = ("gpt2", "bert", "llama", "resnet50")
TOLERANCE = 2e-3  # on the norm of the difference, relative to that of eager's output or gradients


def build(name: str, device: str, layers: int):
    import torch
    import transformers

    batch, length = (8, 512) if device == "cuda" else (2, 128)
    if name == "resnet50":
        config = transformers.ResNetConfig(depths=[min(depth, layers) for depth in (3, 4, 6, 3)])
        return transformers.ResNetModel(config), torch.randn(
            4 * batch if device == "cuda" else batch, 3, 224, 224
        )
    sizes = {
        "hidden_size": 768,
        "intermediate_size": 2048,
        "num_attention_heads": 12,
        "num_key_value_heads": 4,
    }
    config = {
        "gpt2": lambda: transformers.GPT2Config(n_layer=layers, use_cache=False),
        "bert": lambda: transformers.BertConfig(num_hidden_layers=layers),
        "llama": lambda: transformers.LlamaConfig(num_hidden_layers=layers, use_cache=False, **sizes),
    }[name]()
    return transformers.AutoModel.from_config(config), torch.randint(config.vocab_size, (batch, length))


def measure(name: str, device: str, layers: int) -> dict[str, float]:
    import torch
    from harness import error, wall_seconds
    from torch._dynamo.utils import compilation_time_metrics

    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    model, inputs = build(name, device, layers)
    model, inputs = model.to(device).eval(), inputs.to(device)  # no dropout, so that runs can be compared
    weights = torch.randn_like(model(inputs).last_hidden_state)
    compiled, results = torch.compile(model), {}

    def step(run) -> None:
        model.zero_grad()
        results["output"] = run(inputs).last_hidden_state
        (results["output"] * weights).sum().backward()

    def outcome() -> list[torch.Tensor]:
        return [results["output"].detach(), torch.cat([each.grad.flatten() for each in used])]

    def spent_in(*phases: str) -> float:
        return sum(sum(compilation_time_metrics.get(phase, ())) for phase in phases)

    step(model)
    used = [each for each in model.parameters() if each.grad is not None]
    expected = outcome()
    cold = wall_seconds(lambda: step(compiled), device)
    wrong_by = max(map(error, outcome(), expected))
    # Loading a graph's module waits for its kernels, and the first step outside the compiler tunes them.
    on_graphs = spent_in("_compile.compile_inner", "backward._backward_impl")
    on_kernels = spent_in("PyCodeCache.load_by_key_path") + cold - on_graphs
    best, started = {"step": float("inf"), "eager": float("inf")}, time.perf_counter()
    for round_number in range(50):
        for label, run in (("step", compiled), ("eager", model)):
            best[label] = min(best[label], wall_seconds(lambda run=run: step(run), device))
        if round_number >= 2 and time.perf_counter() - started > 2:
            break
    return best | {"cold": cold, "kernels": on_kernels - best["step"], "error": wrong_by}


def in_fresh_process(launcher: list[str], cpu_backend: str, arguments: list[str]) -> dict[str, float] | None:
    with tempfile.TemporaryDirectory() as cache:
        settings = dict.fromkeys(["TRITON_CACHE_DIR", "TILEC_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"], cache)
        environment = os.environ | settings | {"CUDA_CACHE_DISABLE": "1"}
        command = [sys.executable, *launcher, __file__, *arguments, "--measure", cpu_backend]
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=False)
    return json.loads(done.stdout.splitlines()[-1]) if done.returncode == 0 else None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("names", nargs="*", default=MODELS)
    parser.add_argument("--layers", type=int, default=12, help="at most this many in a stack (default: 12)")
    parser.add_argument("--measure", metavar="CPU_BACKEND", help="measure one model in this process")
    args = parser.parse_intermixed_args()
    if args.measure:
        from torch._inductor import config

        config.cpu_backend = args.measure
        print(json.dumps(measure(args.names[0], args.device, args.layers)))
        return 0

    failures = 0
    for name in args.names:
        arguments = [args.device, name, f"--layers={args.layers}"]
        for label, launcher, cpu_backend in [
            ("tilec", ["-m", "tilec"], "triton"),
            ("Triton" if args.device == "cuda" else "C++", [], "cpp"),
        ]:
            row = in_fresh_process(launcher, cpu_backend, arguments)
            failures += label == "tilec" and (row is None or not row["error"] <= TOLERANCE)
            figures = row and (
                f"step {1e3 * row['step']:8.2f} ms, {row['eager'] / row['step']:.2f}x eager; "
                f"cold start {row['cold']:5.1f} s, on kernels {row['kernels']:5.1f} s; error {row['error']:.1e}"
            )
            print(f"{name:9} {label:7} {figures or 'FAILED'}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
