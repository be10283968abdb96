"""Times TensorIR functions with no schedule beside PyTorch, and on the CPU beside TVM's own build of them.

    python bench/tensorir/compare.py cpu [--tvm PYTHON_THAT_HAS_TVM] [NAME...]
    python bench/tensorir/compare.py cuda

The first call starts from an empty cache, and includes compiling and tuning.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch

import tilec

HERE = Path(__file__).parent
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
sys.path.insert(1, str(HERE.parent))
tilec.install()

import functions  # noqa: E402
import tvm  # noqa: E402
from harness import error, replayable, side_by_side, wall_seconds  # noqa: E402

# PyTorch's quickest plain call for each, given the same output to write to where it takes one.
PEERS: dict[str, Callable[..., torch.Tensor]] = {
    "product": lambda a, b, out: torch.mm(a, b, out=out),
    "product_bias_relu": lambda a, b, bias, out: torch.addmm(bias, a, b, out=out).relu_(),
    "row_sum": lambda x, out: torch.sum(x, 1, out=out),
    "sum_of_squares": lambda x, out: torch.linalg.vector_norm(x, dim=(1, 2), out=out).square_(),
    "softmax": lambda x, out: torch.softmax(x, 1, out=out),
    "layer_norm": lambda x, gain, shift, out: torch.layer_norm(x, x.shape[1:], gain, shift),
}


def measure(name: str, device: str) -> tuple[float, float, float]:
    """The seconds of tilec's first call, of its later ones, and of PyTorch's."""
    *inputs, out = (torch.randn(shape, device=device) for shape in functions.SHAPES[name])
    wanted = PEERS[name](*(tensor.double() for tensor in (*inputs, out)))
    kernel = tvm.compile(getattr(functions, name), target="cuda" if device == "cuda" else "llvm")

    def ours() -> torch.Tensor:
        kernel(*inputs, out)
        return out

    def peer() -> torch.Tensor:
        return PEERS[name](*inputs, out)

    wall_seconds(peer, device)
    out.fill_(torch.nan)
    first = wall_seconds(ours, device)
    if not error(out, wanted) < 1e-4:
        raise SystemExit(f"{name} is wrong: its relative error is {error(out, wanted):.2g}")
    steady, peer_steady = side_by_side([replayable(ours, device), replayable(peer, device)], device)
    return first, steady, peer_steady


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("names", nargs="*", default=list(PEERS))
    parser.add_argument("--tvm", metavar="PYTHON", help="an interpreter that has apache-tvm")
    options = parser.parse_intermixed_args()
    ratios = []
    print(
        f"{'':20}{'first call':>12}{'tilec':>13}{'PyTorch':>13}{'speed':>8}{'TVM' if options.tvm else '':>14}"
    )
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TILEC_CACHE_DIR"] = cache
        for name in options.names:
            first, steady, peer = measure(name, options.device)
            ratios.append(peer / steady)
            row = f"{name:20}{first:10.2f} s{steady * 1e3:10.3f} ms{peer * 1e3:10.3f} ms{ratios[-1]:7.2f}x"
            if options.tvm:
                seconds = subprocess.check_output([options.tvm, HERE / "with_tvm.py", name], env=ENVIRONMENT)
                row += f"{float(seconds) * 1e3:11.1f} ms"
            print(row, flush=True)
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}x, least {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
