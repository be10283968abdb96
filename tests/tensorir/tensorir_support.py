"""Builds and calls a TensorIR function on NumPy arrays, on whichever back end the test is for."""

import os
import textwrap

import numpy as np
import tvm

ON_GPU = os.environ.get("DEVICE") == "cuda"


def read(text):
    return tvm.script.from_source(textwrap.dedent(text))


def call(kernel, arguments):
    """On a GPU the arrays are copied there and back. One that is given twice stays one."""
    if not ON_GPU:
        return kernel(*arguments)
    arrays = {id(array): array for array in arguments if isinstance(array, np.ndarray)}
    tensors = {key: tvm.runtime.tensor(array, tvm.cuda(0)) for key, array in arrays.items()}
    kernel(*(tensors.get(id(argument), argument) for argument in arguments))
    for key, array in arrays.items():
        array[...] = tensors[key].numpy()
    return None


def run(function, *arguments):
    call(tvm.compile(function), arguments)


def whole_numbers(*shape, dtype=np.float32):
    """Small enough that every order of a sum gives the same bits."""
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


def result(function, shape, *inputs, dtype=np.float32):
    """What the function leaves in its last parameter."""
    output = np.full(shape, 77, dtype)
    run(function, *inputs, output)
    return output
