"""Triton's settings. Those with an environment variable read and write that variable, which is also what the
compiler reads."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .runtime._hooks import HookChain, launch_enter_hook, launch_exit_hook

__all__ = ["HookChain", "autotuning", "cache", "compilation", "language", "runtime"]


class _Variable:
    def __init__(self, name: str, default: bool | str | None) -> None:
        self.name, self.default = name, default

    def __get__(self, group: object, kind: type) -> Any:
        text = os.environ.get(self.name)
        if not text:
            return self.default
        return text.lower() not in ("0", "false", "off", "no") if isinstance(self.default, bool) else text

    def __set__(self, group: object, value: bool | str | None) -> None:
        if value is None:
            os.environ.pop(self.name, None)
        else:
            os.environ[self.name] = str(int(value) if isinstance(value, bool) else value)

    def __delete__(self, group: object) -> None:
        self.__set__(group, None)


class _Hooks:
    """A chain that launches test directly, so assigning a function replaces its contents."""

    def __init__(self, chain: HookChain) -> None:
        self.chain = chain

    def __get__(self, group: object, kind: type) -> HookChain:
        return self.chain

    def __set__(self, group: object, hook: Callable[..., object] | None) -> None:
        if hook is not self.chain:
            self.chain[:] = [hook] if hook else []


class _Group:
    @contextmanager
    def scope(self) -> Iterator[None]:
        """Puts the group's settings back at the end of a `with` block."""
        variables = [entry.name for entry in vars(type(self)).values() if isinstance(entry, _Variable)]
        environment, own = {name: os.environ.get(name) for name in variables}, vars(self).copy()
        try:
            yield
        finally:
            self.__dict__ = own
            for name, text in environment.items():
                _Variable(name, None).__set__(self, text)


class _Runtime(_Group):
    interpret = _Variable("TRITON_INTERPRET", False)
    debug = _Variable("TRITON_DEBUG", False)
    launch_enter_hook = _Hooks(launch_enter_hook)
    launch_exit_hook = _Hooks(launch_exit_hook)
    override_arch = _Variable("TRITON_OVERRIDE_ARCH", None)
    jit_cache_hook: Callable[..., object] | None = None
    jit_post_compile_hook: Callable[..., object] | None = None


class _Autotuning(_Group):
    cache = _Variable("TRITON_CACHE_AUTOTUNING", False)
    print = _Variable("TRITON_PRINT_AUTOTUNING", False)


class _Language(_Group):
    fp32_default = _Variable("TRITON_F32_DEFAULT", None)
    default_fp_fusion = _Variable("TRITON_DEFAULT_FP_FUSION", True)


class _Cache(_Group):
    """Where `runtime.cache` keeps other libraries' files. tilec's own code goes under TILEC_CACHE_DIR."""

    dir = _Variable("TRITON_CACHE_DIR", os.path.expanduser("~/.triton/cache"))


class _Compilation(_Group):
    instrumentation_mode = ""


runtime = _Runtime()
autotuning = _Autotuning()
language = _Language()
cache = _Cache()
compilation = _Compilation()
