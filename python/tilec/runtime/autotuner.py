"""`@triton.autotune` and `@triton.heuristics`.

The library compiles and times the configurations. Only a tuner that brings its own `do_bench`, or a subclass
with its own `_bench`, has them timed here, one after the other.
"""

from __future__ import annotations

import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

from ..compiler.errors import CompileTimeAssertionFailure
from ._tensors import assign, copy_of, fill_with_zeros
from .errors import AutotunerError as AutotunerError
from .errors import OutOfResources as OutOfResources
from .errors import PTXASError as PTXASError
from .jit import JITFunction as JITFunction
from .jit import KernelInterface as KernelInterface

Arguments = dict[str, Any]

# The flags of a tilec_value.
_TUNE_ZERO, _TUNE_RESTORE = 16, 32


class Config:
    """One way to run a kernel: values for its constants, and launch options."""

    def __init__(
        self,
        kwargs: Arguments,
        num_warps: int = 4,
        num_stages: int = 3,
        num_ctas: int = 1,
        maxnreg: int | None = None,
        pre_hook: Callable[[Arguments], object] | None = None,
        ir_override: str | None = None,
    ) -> None:
        if ir_override is not None:
            raise NotImplementedError("ir_override names a file of Triton's own IR, which tilec cannot read")
        self.kwargs = kwargs
        self.num_warps, self.num_ctas, self.num_stages, self.maxnreg = (
            num_warps,
            num_ctas,
            num_stages,
            maxnreg,
        )
        self.pre_hook, self.ir_override = pre_hook, ir_override

    def _options(self) -> Arguments:
        return {name: getattr(self, name) for name in ("num_warps", "num_ctas", "num_stages", "maxnreg")}

    def all_kwargs(self) -> Arguments:
        return {
            **self.kwargs,
            **{name: value for name, value in self._options().items() if value is not None},
        }

    def _identity(self) -> tuple[object, ...]:
        return (*self.all_kwargs().items(), self.pre_hook)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __str__(self) -> str:
        return ", ".join(f"{name}: {value}" for name, value in {**self.kwargs, **self._options()}.items())


class Heuristics(KernelInterface[Any]):
    """Adds arguments that are computed from the others."""

    def __init__(self, fn: Any, arg_names: list[str], values: dict[str, Callable[[Arguments], Any]]) -> None:
        self.fn, self.arg_names, self.values = fn, arg_names, values

    def _extend(self, args: tuple[Any, ...], kwargs: Arguments) -> Arguments:
        named = dict(zip(self.arg_names, args), **kwargs)
        for name, compute in self.values.items():
            named[name] = kwargs[name] = compute(named)
        return kwargs

    def run(self, *args: Any, **kwargs: Any) -> Any:
        return self.fn.run(*args, **self._extend(args, kwargs))


class Autotuner(KernelInterface[Any]):
    """Launches a kernel with the fastest of `configs`, chosen once for each value of the `key` arguments.

    `warmup`, `rep`, `use_cuda_graph` and `cache_results` are accepted for Triton's sake: the library decides
    how long to measure, and always remembers its choice on disk.
    """

    def __init__(
        self,
        fn: Any,
        arg_names: list[str],
        configs: Sequence[Config] | None,
        key: Sequence[str],
        reset_to_zero: Iterable[str] | None,
        restore_value: Iterable[str] | None,
        pre_hook: Callable[..., object] | None = None,
        post_hook: Callable[..., object] | None = None,
        prune_configs_by: Arguments | None = None,
        warmup: int | None = None,
        rep: int | None = None,
        use_cuda_graph: bool = False,
        do_bench: Callable[..., Any] | None = None,
        cache_results: bool = False,
    ) -> None:
        self.fn, self.arg_names, self.keys = fn, arg_names, key
        self.configs = configs or [Config({})]
        self.cache: dict[tuple[object, ...], Config] = {}
        self.reset_to_zero, self.restore_value = list(reset_to_zero or ()), list(restore_value or ())
        self.restore_copies: Arguments = {}
        self.user_defined_pre_hook, self.user_defined_post_hook = bool(pre_hook), bool(post_hook)
        self.pre_hook = pre_hook or self._save_and_reset
        self.post_hook = post_hook or self._restore
        pruning = prune_configs_by or {}
        self.perf_model, self.early_config_prune = (
            pruning.get("perf_model"),
            pruning.get("early_config_prune"),
        )
        self.configs_top_k = pruning.get("top_k", 1.0)
        self.num_warmups, self.num_reps, self.use_cuda_graph = warmup, rep, use_cuda_graph
        self._do_bench, self.cache_results = do_bench, cache_results
        self._named_by_thread: dict[int, Arguments | None] = {}

        self._innermost = fn
        while not isinstance(self._innermost, JITFunction):
            self._innermost = self._innermost.fn
        self.base_fn = self._innermost.fn

    def __getstate__(self) -> dict[str, Any]:
        """As in a pickled JITFunction, the Python function stays behind: its name is the kernel's now."""
        return vars(self) | {"base_fn": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, base_fn=state["_innermost"].fn)

    @property
    def nargs(self) -> Arguments | None:
        """The positional arguments, by name, of the launch that this thread is tuning."""
        return self._named_by_thread.get(threading.get_ident())

    @nargs.setter
    def nargs(self, named: Arguments | None) -> None:
        if named is None:
            self._named_by_thread.pop(threading.get_ident(), None)
        else:
            self._named_by_thread[threading.get_ident()] = named

    @cached_property
    def do_bench(self) -> Callable[..., Any]:
        from ..testing import do_bench

        return self._do_bench or do_bench

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        fn = self.fn
        if fn is self._innermost and getattr(self.run, "__func__", None) is _OWN_RUN and fn._is_plain():
            launch: Callable[..., Any] = fn._kernel.bind_tuned(self, grid)
            return launch
        return self._through_run(grid)

    def run(self, *args: Any, **kwargs: Any) -> Any:
        config = self.configs[0]
        if len(self.configs) > 1:
            known = {name: value for name, value in kwargs.items() if name in self.arg_names}
            key = self._innermost._kernel.tuning_key(self.keys, args, known)
            config = self.cache.get(key) or self.cache.setdefault(key, self._tune(key, args, kwargs))
            kwargs.setdefault("reorder_sums", True)
        self.best_config = config
        kwargs = _with_config(kwargs, config)
        if config.pre_hook:
            config.pre_hook(dict(zip(self.arg_names, args), **kwargs))
        return self.fn.run(*args, **kwargs)

    def warmup(self, *args: Any, **kwargs: Any) -> list[Any]:
        """Compiles every configuration that pruning leaves."""
        self.nargs = dict(zip(self.arg_names, args))
        try:
            configs = self.prune_configs(kwargs)
        finally:
            self.nargs = None
        options = {"reorder_sums": len(self.configs) > 1} | kwargs
        return [self.fn.warmup(*args, **_with_config(options, config)) for config in configs]

    def prune_configs(self, kwargs: Arguments) -> list[Config]:
        configs, named = list(self.configs), self.nargs or {}
        if self.early_config_prune:
            configs = list(self.early_config_prune(self.configs, named, **kwargs) or ())
            if not configs:
                raise AutotunerError("early_config_prune left no configuration: it must return at least one")
        if model := self.perf_model:
            top_k = self.configs_top_k
            count = max(1, int(len(self.configs) * top_k)) if isinstance(top_k, float) else top_k
            if len(configs) > count:
                configs = sorted(configs, key=lambda config: model(**named, **kwargs, **config.all_kwargs()))[
                    :count
                ]
        return configs

    def _tune(self, key: tuple[object, ...], args: tuple[Any, ...], kwargs: Arguments) -> Config:
        started = time.perf_counter()
        self.nargs = named = dict(zip(self.arg_names, args))
        try:
            configs = self.prune_configs(kwargs)
            options = {"reorder_sums": True} | kwargs
            if self._can_leave_to_library() and not kwargs.get("warmup"):
                best, times = _Contest(self, configs, args, options).decide(key)
            else:
                times = [self._bench(*args, config=config, **options) for config in configs]
                best = configs[times.index(min(times))]
                self.pre_hook(named | _with_config(kwargs, best), reset_only=True)
        finally:
            self.nargs = None
        self.configs_timings = dict(zip(configs, times))
        self.bench_time = time.perf_counter() - started
        if os.environ.get("TRITON_PRINT_AUTOTUNING") == "1":
            print(
                f"Tuned {self._innermost.__name__} for {key} in {self.bench_time:.2f} s; best config: {best}"
            )
        return best

    def _can_leave_to_library(self) -> bool:
        inner = self.fn
        while type(inner) is Heuristics:
            inner = inner.fn
        is_timed_as_usual = not self._do_bench and getattr(self._bench, "__func__", None) is _OWN_BENCH
        return is_timed_as_usual and inner is self._innermost and inner._is_plain()

    def _bench(self, *args: Any, config: Config, **meta: Any) -> Any:
        """The median time of `config` in milliseconds, with its 20th and 80th percentiles."""
        kwargs = _with_config(meta, config)
        named = (self.nargs or {}) | kwargs

        def launch() -> None:
            if config.pre_hook:
                config.pre_hook(named)
            self.pre_hook(named)
            try:
                self.fn.run(*args, **kwargs)
            except Exception as error:
                self.post_hook(named, exception=error)
                raise
            self.post_hook(named, exception=None)

        try:
            times = self.do_bench(launch, quantiles=(0.5, 0.2, 0.8))
        except (OutOfResources, CompileTimeAssertionFailure):
            return [math.inf] * 3
        return list(times) if isinstance(times, Iterable) else [times] * 3

    def _save_and_reset(self, named: Arguments, reset_only: bool = False) -> None:
        for name in self.reset_to_zero:
            if named[name] is not None:
                fill_with_zeros(named[name])
        if not reset_only:
            kept = [name for name in self.restore_value if named[name] is not None]
            self.restore_copies = {name: copy_of(named[name]) for name in kept}

    def _restore(self, named: Arguments, exception: Exception | None) -> None:
        for name, saved in self.restore_copies.items():
            assign(named[name], saved)
        self.restore_copies = {}


_OWN_RUN, _OWN_BENCH = Autotuner.run, Autotuner._bench


def _with_config(kwargs: Arguments, config: Config) -> Arguments:
    added = config.all_kwargs()
    if conflicts := sorted(kwargs.keys() & added.keys()):
        raise ValueError(f"Conflicting meta-parameters: {', '.join(conflicts)}. The tuner chooses these")
    return kwargs | added


class _Contest:
    """One tuning that the library runs. The extension calls `candidate`, the two hooks and `progress`."""

    QUIET_SECONDS = 2.0

    def __init__(
        self, tuner: Autotuner, configs: list[Config], args: tuple[Any, ...], kwargs: Arguments
    ) -> None:
        self.tuner, self.configs, self.args, self.kwargs = tuner, configs, args, kwargs
        self.has_own_hooks = tuner.user_defined_pre_hook or tuner.user_defined_post_hook
        self.started, self.progress_line = time.perf_counter(), ""

    def decide(self, key: tuple[object, ...]) -> tuple[Config, list[list[float]]]:
        """The winner, and each configuration's time as `_bench` would give it."""
        tuner, flags = self.tuner, {}
        if not self.has_own_hooks:
            flags = dict.fromkeys(tuner.restore_value, _TUNE_RESTORE)
            flags |= {name: flags.get(name, 0) | _TUNE_ZERO for name in tuner.reset_to_zero}
        if unknown := sorted(flags.keys() - set(tuner.arg_names)):
            raise ValueError(f"reset_to_zero or restore_value names {unknown[0]!r}, which is not a parameter")
        has_hooks = self.has_own_hooks or any(config.pre_hook for config in self.configs)
        function = tuner._innermost
        try:
            best, seconds = function._kernel.tune(
                self, len(self.configs), flags, has_hooks, function.cache_key, repr(key)
            )
        finally:
            self._show("")
        if self.has_own_hooks:
            tuner.pre_hook(self._named(best), reset_only=True)
        return self.configs[best], [[1e3 * time] * 3 for time in seconds]

    def _named(self, index: int) -> Arguments:
        return dict(zip(self.tuner.arg_names, self.args), **_with_config(self.kwargs, self.configs[index]))

    def candidate(self, index: int) -> tuple[object, tuple[Any, ...], Arguments]:
        if hook := self.configs[index].pre_hook:
            hook(self._named(index))
        kwargs, inner = _with_config(self.kwargs, self.configs[index]), self.tuner.fn
        while isinstance(inner, Heuristics):
            kwargs, inner = inner._extend(self.args, kwargs), inner.fn
        kwargs.pop("warmup", None)
        return kwargs.pop("grid"), self.args, kwargs

    def before_run(self, index: int) -> None:
        if hook := self.configs[index].pre_hook:
            hook(self._named(index))
        if self.has_own_hooks:
            self.tuner.pre_hook(self._named(index))

    def after_run(self, index: int) -> None:
        if self.has_own_hooks:
            self.tuner.post_hook(self._named(index), exception=None)

    def progress(self, done: int, total: int) -> None:
        if time.perf_counter() - self.started > self.QUIET_SECONDS and sys.stderr and sys.stderr.isatty():
            self._show(f"tuning {self.tuner._innermost.__name__}: {done} of {total}")

    def _show(self, line: str) -> None:
        if line != self.progress_line:
            print(f"\r{line:{len(self.progress_line)}}", end="\r", file=sys.stderr, flush=True)
            self.progress_line = line


def autotune(
    configs: Sequence[Config],
    key: Sequence[str],
    prune_configs_by: Arguments | None = None,
    reset_to_zero: Iterable[str] | None = None,
    restore_value: Iterable[str] | None = None,
    pre_hook: Callable[..., object] | None = None,
    post_hook: Callable[..., object] | None = None,
    warmup: int | None = None,
    rep: int | None = None,
    use_cuda_graph: bool = False,
    do_bench: Callable[..., Any] | None = None,
    cache_results: bool = False,
) -> Callable[[Any], Autotuner]:
    """Wraps a kernel in an `Autotuner`. Tuning runs the kernel many times: name the tensors that it adds to
    in `reset_to_zero`, and those that it updates in place in `restore_value`."""
    rest = (pre_hook, post_hook, prune_configs_by, warmup, rep, use_cuda_graph, do_bench, cache_results)
    return lambda fn: Autotuner(fn, fn.arg_names, configs, key, reset_to_zero, restore_value, *rest)


def heuristics(values: dict[str, Callable[[Arguments], Any]]) -> Callable[[Any], Heuristics]:
    """Wraps a kernel so that each name in `values` gets what its function makes of the other arguments."""
    return lambda fn: Heuristics(fn, fn.arg_names, values)
