"""Prints the seconds that one call of a function takes, as whatever `import tvm` gives builds it for this CPU."""

import sys
import time

import functions
import numpy as np
import tvm

name = sys.argv[1]
target = {"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()}
kernel = tvm.compile(getattr(functions, name), target=target)
tensors = [
    tvm.runtime.tensor(np.random.default_rng(0).random(shape, np.float32)) for shape in functions.SHAPES[name]
]
times: list[float] = []
while sum(times) < 1:
    start = time.perf_counter()
    kernel(*tensors)
    times.append(time.perf_counter() - start)
print(min(times))
