"""The functions that profilers ask to have called round each launch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class HookChain(list[Callable[..., object]]):
    """Functions that are called in turn. An empty chain is false, and costs a launch nothing."""

    def add(self, hook: Callable[..., object]) -> None:
        if hook not in self:
            self.append(hook)

    def remove(self, hook: Callable[..., object]) -> None:
        if hook in self:
            super().remove(hook)

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        for hook in self:
            hook(*args, **kwargs)


class LaunchMetadata:
    """What a hook is given. `get()` adds what the kernel's own `launch_metadata` function says."""

    def __init__(self, data: dict[str, Any], describe: Callable[[], dict[str, Any]]) -> None:
        self.data, self._describe = data, describe

    def get(self) -> dict[str, Any]:
        return self.data | self._describe()


launch_enter_hook = HookChain()
launch_exit_hook = HookChain()
