"""`gl.nvidia.blackwell`. Its layouts and its one pure function work; its instructions are refused by name."""

from . import gluon_ir
from .gluon_layouts import _Layout


class TensorMemoryLayout(_Layout):
    block: list
    col_stride: int
    cta_split_num: list = None
    two_ctas: bool = False


class TensorMemoryScalesLayout(_Layout):
    cta_split_num: list = None


get_tmem_reg_layout = gluon_ir.get_tmem_reg_layout


def _refuse(name):
    raise NotImplementedError(
        f"{name} needs Blackwell, and tilec has only the instructions of Ampere and Hopper"
    )


def _refused(name):
    return lambda *arguments, **keywords: _refuse(name)


allocate_tensor_memory = _refused("allocate_tensor_memory")
tensor_memory_descriptor = _refused("tensor_memory_descriptor")
tcgen05_commit = _refused("tcgen05_commit")
tcgen05_copy = _refused("tcgen05_copy")
tcgen05_mma = _refused("tcgen05_mma")
tcgen05_mma_scaled = _refused("tcgen05_mma_scaled")
float2 = _refused("float2")
async_gather = _refused("async_gather")
async_scatter = _refused("async_scatter")
tcgen05_mma_barrier_count = _refused("tcgen05_mma_barrier_count")
clc = _refused("clc")
