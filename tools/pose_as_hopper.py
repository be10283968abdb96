"""Lets tests that assume an H100 run on CPU tensors: `triton_suite.py` uses it for Triton's Gluon tests
and tutorials, and for whatever runs in the simulator."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch

from tilec.backends.compiler import GPUTarget
from tilec.runtime.driver import driver


class OnCpu(torch.overrides.TorchFunctionMode):
    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        def moved(value: object) -> object:
            return (
                "cpu" if isinstance(value, (str, torch.device)) and str(value).startswith("cuda") else value
            )

        if function is torch.Tensor.cuda:
            return args[0]
        return function(*map(moved, args), **{name: moved(value) for name, value in (kwargs or {}).items()})


def pose() -> None:
    OnCpu().__enter__()
    vars(torch.cuda).update(
        get_device_capability=lambda *_: (9, 0),
        get_device_properties=lambda *_: SimpleNamespace(multi_processor_count=4),
        get_device_name=lambda *_: "NVIDIA H100",
        synchronize=lambda *_: None,
        _lazy_init=lambda: None,
    )
    vars(driver.active)["get_current_target"] = lambda: GPUTarget("cuda", 90, 32)
