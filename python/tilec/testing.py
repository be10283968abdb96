"""Timing, comparing and plotting. Timing needs no other package, and plots need matplotlib."""

from __future__ import annotations

import statistics
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from . import _core
from ._reports import Benchmark, Mark, perf_report
from .language._types import from_foreign_dtype
from .runtime import driver

__all__ = [
    "Benchmark",
    "Mark",
    "assert_close",
    "do_bench",
    "do_bench_cudagraph",
    "get_dram_gbps",
    "get_max_simd_tflops",
    "get_max_tensorcore_tflops",
    "nvsmi",
    "perf_report",
]

_SUMMARIES: dict[str, Callable[[list[float]], Any]] = {
    "min": min,
    "max": max,
    "mean": statistics.fmean,
    "median": statistics.median,
    "all": list,
}


def do_bench(
    fn: Callable[[], object],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """Calls `fn` for about `warmup` ms, then times it for about `rep` ms. Returns milliseconds: the `quantiles`
    if there are any, else the "min", "max", "mean" or "median", or "all" of the times.

    With PyTorch on a GPU these are the device's times, each after its L2 cache was flushed. Otherwise they are
    the wall clock's."""
    summarize = _summary(quantiles, return_mode)
    fn()
    measure = _event_times if _is_torch_on_gpu() else _wall_times
    prepare = _gradient_clearer(grad_to_none)
    estimate = max(statistics.fmean(_wall_times(fn, prepare, 5)), 0.1 if measure is _event_times else 1e-3)
    for _ in range(max(1, int(warmup / estimate))):
        fn()
    return summarize(measure(fn, prepare, max(1, int(rep / estimate))))


def do_bench_cudagraph(
    fn: Callable[[], object],
    rep: float = 20,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """Like `do_bench`, but replays about `rep` ms of calls as a CUDA graph, which leaves out the host's time.
    With no GPU it is `do_bench`."""
    summarize = _summary(quantiles, return_mode)
    if not _is_torch_on_gpu():
        return do_bench(fn, rep / 4, rep, grad_to_none, quantiles, return_mode)
    import torch

    prepare, stream = _gradient_clearer(grad_to_none), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        fn()
        count = max(1, int(rep / statistics.fmean(_wall_times(fn, prepare, 5))))
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for _ in range(count):
                prepare()
                fn()
        return summarize([total / count for total in _event_times(graph.replay, lambda: None, 10)])


def _is_torch_on_gpu() -> bool:
    return "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized()


def _gradient_clearer(tensors: Iterable[Any] | None) -> Callable[[], None]:
    listed = list(tensors or ())

    def clear() -> None:
        for tensor in listed:
            tensor.grad = None

    return clear


def _wall_times(fn: Callable[[], object], prepare: Callable[[], None], count: int) -> list[float]:
    gpu = driver.active_gpu()

    def now() -> float:
        if gpu is not None:
            _core.wait_for_stream(gpu, driver.current_stream(gpu))
        return 1e3 * time.perf_counter()

    times = []
    for _ in range(count):
        prepare()
        start = now()
        fn()
        times.append(now() - start)
    return times


def _event_times(fn: Callable[[], object], prepare: Callable[[], None], count: int) -> list[float]:
    import torch

    cache = torch.empty(64 << 20, dtype=torch.int32, device="cuda")
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(count)]
    for start, end in events:
        prepare()
        cache.zero_()
        start.record()
        fn()
        end.record()
    torch.cuda.synchronize()
    return [start.elapsed_time(end) for start, end in events]


def _summary(quantiles: Sequence[float] | None, return_mode: str) -> Callable[[list[float]], Any]:
    if return_mode not in _SUMMARIES:
        raise ValueError(f"return_mode is {return_mode!r}, but must be one of {', '.join(_SUMMARIES)}")
    if quantiles is None:
        return _SUMMARIES[return_mode]
    if not all(0 <= fraction <= 1 for fraction in quantiles):
        raise ValueError(f"quantiles must lie between 0 and 1, but are {quantiles}")

    def summarize(times: list[float]) -> Any:
        found = [_quantile(sorted(times), fraction) for fraction in quantiles]
        return found[0] if len(found) == 1 else found

    return summarize


def _quantile(ordered: list[float], fraction: float) -> float:
    index, weight = divmod(fraction * (len(ordered) - 1), 1)
    below, above = ordered[int(index)], ordered[min(int(index) + 1, len(ordered) - 1)]
    return below + weight * (above - below)


def assert_close(x: Any, y: Any, atol: Any = None, rtol: Any = None, err_msg: str = "") -> None:
    """Compares tensors, arrays or numbers. A tolerance may be a function of the dtype; `atol` defaults to 0.01."""
    import numpy

    def tolerance(given: Any, default: float) -> float:
        return default if given is None else float(given(x.dtype) if callable(given) else given)

    def as_array(value: Any) -> Any:
        if hasattr(value, "detach"):
            value = value.detach().cpu()
            value = value.double() if value.is_floating_point() else value
        return numpy.asarray(value)

    numpy.testing.assert_allclose(
        as_array(x), as_array(y), rtol=tolerance(rtol, 0), atol=tolerance(atol, 1e-2), err_msg=err_msg
    )


def nvsmi(attrs: Sequence[str]) -> list[int]:
    """Numbers that `nvidia-smi --query-gpu` gives for the first GPU."""
    import subprocess

    command = ["nvidia-smi", "-i", "0", f"--query-gpu={','.join(attrs)}", "--format=csv,noheader,nounits"]
    return [int(field) for field in subprocess.check_output(command, text=True).split(",")]


def _gpu_properties(device: int | None) -> dict[str, int]:
    active = driver.get_active()
    if driver.active_gpu() is None:
        raise RuntimeError("peak rates are only known for a GPU")
    return active.get_device_properties(active.get_current_device() if device is None else device)


def get_dram_gbps(device: int | None = None) -> float:
    """The peak bandwidth of a GPU's memory, in GB/s."""
    properties = _gpu_properties(device)
    return 2 * properties["mem_clock_rate"] * properties["mem_bus_width"] / 8e6


def _peak_tflops(dtype: object, clock_rate: float, device: int | None, bits_each_clock: int) -> float:
    element_type = from_foreign_dtype(dtype)
    if element_type is None:
        raise ValueError(f"there is no peak rate for {dtype}")
    operations = bits_each_clock / element_type.primitive_bitwidth
    return _gpu_properties(device)["multiprocessor_count"] * operations * clock_rate * 1e-9


def get_max_tensorcore_tflops(dtype: object, clock_rate: float, device: int | None = None) -> float:
    """What Triton takes as the peak of the tensor cores at a clock in kHz: an A100's rate for each one."""
    return _peak_tflops(dtype, clock_rate, device, 16 * 2048)


def get_max_simd_tflops(dtype: object, clock_rate: float, device: int | None = None) -> float:
    """The same for plain arithmetic."""
    return _peak_tflops(dtype, clock_rate, device, 32 * 128)
