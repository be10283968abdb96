"""The handle on cuBLAS that Triton's tutorials compare themselves with. PyTorch does the work."""

from types import SimpleNamespace
from typing import Any


class CublasLt:
    def __init__(self, workspace: object) -> None:
        pass

    def matmul(self, a: Any, b: Any, out: Any) -> None:
        """out = a @ b.T"""
        import torch

        torch.matmul(a, b.T, out=out)


cublas = SimpleNamespace(CublasLt=CublasLt)
