"""Ready-made operations, written in the kernel language, on NumPy arrays or PyTorch tensors.

A result is of its input's kind and on its device. Under PyTorch the operations on values have gradients.
"""

from ._columns import column_sum
from ._groups import (
    compute_padding_mapping,
    compute_sm80_group_gemm_args,
    compute_sm90_group_gemm_args,
    group_gemm,
)
from ._sparse import BlockLayout, row_wise_add, row_wise_max, row_wise_sub, row_wise_sum, to_dense, to_sparse

__all__ = [
    "BlockLayout",
    "column_sum",
    "compute_padding_mapping",
    "compute_sm80_group_gemm_args",
    "compute_sm90_group_gemm_args",
    "group_gemm",
    "row_wise_add",
    "row_wise_max",
    "row_wise_sub",
    "row_wise_sum",
    "to_dense",
    "to_sparse",
]
