"""What a kernel is compiled for."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any, NamedTuple

from .._torch.mlir import BackendMethods

DEFAULT_OPTIONS = {
    "num_warps": 4,
    "num_stages": 3,
    "num_ctas": 1,
    "maxnreg": None,
    "debug": False,
    "enable_fp_fusion": True,
    "reorder_sums": False,
    "launch_cooperative_grid": False,
    "launch_pdl": False,
}


class GPUTarget(NamedTuple):
    """Despite the name it may be a CPU: ("cpu", "avx512", 0), or ("cuda", 90, 32)."""

    backend: str
    arch: int | str
    warp_size: int


class BaseBackend(BackendMethods):
    def __init__(self, target: GPUTarget) -> None:
        self.target = target

    def hash(self) -> str:
        return f"tilec-{self.target.backend}-{self.target.arch}"

    def parse_options(self, options: dict[str, Any]) -> SimpleNamespace:
        """The launch options, with those of `options` that tilec knows in place of their defaults."""
        return SimpleNamespace(**{name: options.get(name, value) for name, value in DEFAULT_OPTIONS.items()})
