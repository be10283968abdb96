"""What the `backend` fixture needs to hold tests written with NumPy against NVIDIA's tools and GPUs."""

import copy
import ctypes
import functools
import os
import re
import subprocess

import numpy as np

import tilec
from tilec.tools.tensor_descriptor import TensorDescriptor

ALIGNMENT = 256


@functools.cache
def assemble(ptx):
    """Fails if `ptxas` refuses the text, or warns that it had to serialise the matrix instructions."""
    for module in re.split(r"(?m)^(?=\.version )", ptx)[1:]:
        architecture = re.search(r"\.target (\w+)", module)[1]
        command = [
            "ptxas",
            f"-arch={architecture}",
            "-O3" if "wgmma" in module else "-O0",
            "-o",
            os.devnull,
            "-",
        ]
        done = subprocess.run(command, input=module, capture_output=True, text=True, check=False)
        assert done.returncode == 0 and "serialized" not in done.stderr, done.stderr


class GpuView:
    """A NumPy array's twin in GPU memory, lent through DLPack's fields as a PyTorch tensor would be."""

    device = "cuda:0"

    def __init__(self, array, address):
        self.address, self.dtype, self.shape = address, array.dtype, array.shape
        self.strides, self.itemsize, self.flags = array.strides, array.itemsize, array.flags
        self.__array_interface__ = array.__array_interface__

    def data_ptr(self):
        return self.address


class Staging:
    """Mirrors whole allocations, so that views keep their alignment, their overlap and their surroundings."""

    def __init__(self):
        self.mirrors = {}

    def twin(self, argument):
        if isinstance(argument, np.ndarray):
            return GpuView(argument, self.address_of(argument))
        if isinstance(argument, tilec.TensorWrapper) and isinstance(argument.base, np.ndarray):
            view = self.twin(argument.base)
            view.dtype = argument.dtype
            return view
        if isinstance(argument, TensorDescriptor):
            argument = copy.copy(argument)
            argument.base = self.twin(argument.base)
        elif isinstance(argument, tuple):
            items = [self.twin(item) for item in argument]
            return type(argument)(*items) if hasattr(argument, "_fields") else tuple(items)
        return argument

    def address_of(self, array):
        import torch

        owner = array
        while isinstance(getattr(owner, "base", None), np.ndarray) or hasattr(
            getattr(owner, "base", None), "base"
        ):
            owner = owner.base
        low, high = np.lib.array_utils.byte_bounds(owner)
        if (low, high) not in self.mirrors:
            host = torch.from_numpy(
                np.frombuffer((ctypes.c_uint8 * (high - low)).from_address(low), np.uint8)
            )
            mirror = torch.empty(high - low + ALIGNMENT, dtype=torch.uint8, device="cuda")[low % ALIGNMENT :]
            mirror[: high - low].copy_(host)
            self.mirrors[low, high] = host, mirror, owner.flags.writeable
        return self.mirrors[low, high][1].data_ptr() + array.ctypes.data - low

    def copy_back(self):
        for host, mirror, is_writable in self.mirrors.values():
            if is_writable:
                host.copy_(mirror[: len(host)])


def launch_numpy_on_gpu(monkeypatch):
    """Makes `kernel[grid](...)` copy its NumPy arrays to the GPU, and back when it is done."""

    def staged(subscript):
        def launch(kernel, grid, /, *args, **kwargs):
            staging = Staging()
            args, kwargs = staging.twin(args), {name: staging.twin(value) for name, value in kwargs.items()}
            compiled = subscript(kernel, grid)(*args, **kwargs)
            staging.copy_back()
            return compiled

        return lambda kernel, grid: functools.partial(launch, kernel, grid)

    for kind in (
        tilec.KernelInterface,
        tilec.JITFunction,
        tilec.runtime.Autotuner,
        tilec.compiler.CompiledKernel,
    ):
        monkeypatch.setattr(kind, "__getitem__", staged(kind.__getitem__))
