"""Compiles a seeded sample of PyTorch's operator tests with Inductor, and compares each with eager PyTorch.

    python -m tilec tools/inductor_operators.py cpu --count 500
    python tools/inductor_operators.py cuda --count 500     # the same sample on Triton

Needs the `expecttest` package. A sample for which Inductor writes no Triton kernel is not counted.
"""

import argparse
import collections
import random
import warnings

import torch
from torch._inductor import config, metrics
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.inductor_utils import clone_preserve_strides_offset
from torch.utils._pytree import tree_map_only

DTYPES = [
    torch.float32,
    torch.float32,
    torch.float16,
    torch.bfloat16,
    torch.float64,
    torch.int64,
    torch.int32,
    torch.bool,
]
TOLERANCES = {torch.float16: 1e-2, torch.bfloat16: 5e-2, torch.float32: 1e-4}
# These give random or unset values, or call a library and so write no kernel.
LEFT_OUT = ("rand", "empty", "dropout", "bernoulli", "normal", "uniform", "exponential", "geometric", "cauchy",
            "multinomial", "resize", "rrelu", "fractional", "linalg", "fft", "sparse", "jiterator")  # fmt: skip


def outcome(operator, dtype, device, chooser) -> str:
    samples = [
        each
        for each in operator.sample_inputs(device, dtype)
        if getattr(each.input, "numel", lambda: 2)() > 1
    ]
    if not samples:
        return "no kernel"
    sample = chooser.choice(samples)

    def run(function):
        args, kwargs = tree_map_only(
            torch.Tensor, clone_preserve_strides_offset, ((sample.input, *sample.args), sample.kwargs)
        )
        return function(*args, **kwargs)

    expected = run(operator.op)
    torch.compiler.reset()
    metrics.reset()
    try:
        got = run(torch.compile(lambda *args, **kwargs: operator.op(*args, **kwargs)))
        tolerance = TOLERANCES.get(dtype, 1e-6)
        torch.testing.assert_close(got, expected, rtol=tolerance, atol=tolerance, equal_nan=True)
    except Exception as error:
        return f"failed: {type(error).__name__}: {' '.join(str(error).split())[:400]}"
    return "passed" if metrics.generated_kernel_count else "no kernel"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0, help="of the first sample")
    parser.add_argument("--cpu-backend", default="triton", help="`cpp` gives Inductor's own, for comparison")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    config.cpu_backend, config.fx_graph_cache, config.compile_threads = args.cpu_backend, False, 1
    operators = [each for each in op_db if not any(word in each.name for word in LEFT_OUT)]
    counts, seed = collections.Counter(), args.seed
    while counts["passed"] + counts["failed"] < args.count:
        chooser = random.Random(seed)
        torch.manual_seed(seed)
        operator, dtype = chooser.choice(operators), chooser.choice(DTYPES)
        if operator.supports_dtype(dtype, args.device):
            result = outcome(operator, dtype, args.device, chooser)
            counts[result.partition(":")[0]] += 1
            print(seed, operator.full_name, dtype, result, flush=True)
        seed += 1
    print(dict(counts))


if __name__ == "__main__":
    main()
