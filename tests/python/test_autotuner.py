"""`autotune` and `heuristics`, as Python sees them."""

import numpy as np
import pytest
import triton
import triton.language as tl
from triton.runtime import Autotuner
from triton.runtime.errors import AutotunerError
from triton.tools.tensor_descriptor import TensorDescriptor

CONFIGS = [triton.Config({"BLOCK": block}) for block in (16, 32, 64)]


@pytest.fixture(autouse=True)
def no_tuning_records(monkeypatch, tmp_path):
    monkeypatch.setenv("TILEC_CACHE_DIR", str(tmp_path))


@triton.jit
def increase(out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(out + at, mask=at < n) + 1, mask=at < n)


def launch(kernel, out, **kwargs):
    kernel[lambda meta: (triton.cdiv(meta["n"], meta["BLOCK"]),)](out, len(out), **kwargs)
    return out


def fastest_is_last():
    """A `do_bench` for which each configuration beats the one before."""
    times = iter(range(1000, 0, -1))
    return lambda call, quantiles: [call() or next(times)] * 3


@pytest.mark.parametrize("own_timer", [False, pytest.param(True, marks=pytest.mark.backends("cpu"))])
@pytest.mark.parametrize("care, expected", [("restore_value", 6), ("reset_to_zero", 1)])
def test_tuning_leaves_no_trace_in_tensors(backend, care, expected, own_timer):
    timer = fastest_is_last() if own_timer else None
    kernel = triton.autotune(CONFIGS[:2], ["n"], do_bench=timer, **{care: ["out"]})(increase)
    assert launch(kernel, np.full(50, 5, np.int32)).tolist() == [expected] * 50
    assert launch(kernel, np.full(50, 5, np.int32)).tolist() == [6] * 50
    assert kernel.best_config in CONFIGS and list(kernel.cache.values()) == [kernel.best_config]


def test_reset_to_zero_spares_the_gaps_of_a_view():
    @triton.autotune(CONFIGS[:2], [], reset_to_zero=["out"])
    @triton.jit
    def kernel(out, BLOCK: tl.constexpr):
        tl.atomic_add(out + 2 * tl.arange(0, 2), 1)

    out = np.full(4, 7, np.int32)
    kernel[(1,)](out[::2])
    assert out.tolist() == [1, 7, 1, 7]


@pytest.mark.backends("interp")
def test_key_is_named_arguments_and_types(backend):
    kernel = triton.autotune(CONFIGS, ["n", "unknown"], do_bench=fastest_is_last())(increase)
    for size, dtype in [(8, np.int32), (8, np.int32), (9, np.int32), (8, np.float32)]:
        launch(kernel, np.zeros(size, dtype))
    assert list(kernel.cache) == [(8, "int32", "cpu"), (9, "int32", "cpu"), (8, "fp32", "cpu")]
    kernel.cache[8, "int32", "cpu"] = CONFIGS[0]
    launch(kernel, np.zeros(8, np.int32))
    assert kernel.best_config is CONFIGS[0]


@pytest.mark.backends("cpu", "cuda")
@pytest.mark.parametrize("own_timer", [False, True])
def test_configuration_that_fails_an_assertion_loses(backend, own_timer):
    @triton.autotune(CONFIGS, [], do_bench=fastest_is_last() if own_timer else None)
    @triton.jit
    def kernel(out, n, BLOCK: tl.constexpr):
        tl.static_assert(BLOCK == 32)
        tl.store(out, BLOCK)

    assert launch(kernel, np.zeros(1, np.int32))[0] == 32


@pytest.mark.backends("interp")
def test_pruning(backend):
    def tuned(**pruning):
        kernel = triton.autotune(CONFIGS, [], prune_configs_by=pruning, do_bench=fastest_is_last())(increase)
        launch(kernel, np.zeros(40, np.int32))
        return [config.kwargs["BLOCK"] for config in kernel.configs_timings]

    def no_larger_than_n(configs, named, **kwargs):
        return [config for config in configs if config.kwargs["BLOCK"] <= named["n"]]

    assert tuned(early_config_prune=no_larger_than_n) == [16, 32]
    assert tuned(perf_model=lambda BLOCK, **rest: -BLOCK, top_k=2) == [64, 32]
    with pytest.raises(AutotunerError, match="left no configuration"):
        tuned(early_config_prune=lambda *args, **kwargs: [])


@pytest.mark.parametrize("tuner_is_outside", [False, True])
def test_heuristics_stack_on_either_side(tuner_is_outside):
    @triton.jit
    def kernel(out, n, TWICE: tl.constexpr, BLOCK: tl.constexpr):
        tl.store(out, TWICE)

    add = triton.heuristics({"TWICE": lambda named: 2 * named["BLOCK" if tuner_is_outside else "n"]})
    tune = triton.autotune(CONFIGS[:2], ["n"])
    tuner = tune(add(kernel)) if tuner_is_outside else tune(kernel)
    out = launch(tuner if tuner_is_outside else add(tuner), np.zeros(3, np.int32))
    assert out[0] == (2 * tuner.best_config.kwargs["BLOCK"] if tuner_is_outside else 6)


def test_hooks_run_round_each_trial():
    depth = []
    hooks = {
        "pre_hook": lambda named, reset_only=False: reset_only or depth.append(named["BLOCK"]),
        "post_hook": lambda named, exception: depth.append(-named["BLOCK"]),
    }
    launch(triton.autotune(CONFIGS[:2], [], **hooks)(increase), np.zeros(8, np.int32))
    assert set(depth[::2]) == {16, 32} and depth[1::2] == [-block for block in depth[::2]]


def test_exception_in_a_hook_ends_tuning():
    kernel = triton.autotune(CONFIGS[:2], [], pre_hook=lambda named: 1 / 0)(increase)
    with pytest.raises(ZeroDivisionError):
        launch(kernel, np.zeros(8, np.int32))
    assert not kernel.cache


def test_configuration_hook_may_reshape_a_descriptor(backend):
    def fit(named):
        named["out"].block_shape = [named["BLOCK"]]

    @triton.autotune([triton.Config({"BLOCK": block}, pre_hook=fit) for block in (32, 64)], [])
    @triton.jit
    def kernel(out, BLOCK: tl.constexpr):
        out.store([tl.program_id(0) * BLOCK], tl.full((BLOCK,), 2, tl.int32))

    out = np.zeros(96, np.int32)
    for _ in range(2):
        kernel[lambda meta: (triton.cdiv(96, meta["BLOCK"]),)](TensorDescriptor.from_tensor(out, [1]))
    assert out.tolist() == [2] * 96


@pytest.mark.backends("interp")
def test_subclass_with_its_own_timing(backend):
    class ByBlock(Autotuner):
        def _bench(self, *args, config, **meta):
            assert self.nargs["n"] == 8
            return [abs(config.kwargs["BLOCK"] - 30)] * 3

    kernel = ByBlock(increase, increase.arg_names, CONFIGS, ["n"], None, None)
    assert launch(kernel, np.zeros(8, np.int32)).tolist() == [1] * 8
    assert kernel.best_config.kwargs == {"BLOCK": 32}


@pytest.mark.backends("interp")
def test_warmup_compiles_each_configuration_and_conflicts_are_refused(backend):
    kernel, out = triton.autotune(CONFIGS, [])(increase), np.zeros(8, np.int32)
    assert len({compiled.hash for compiled in kernel.warmup(out, 8, grid=(1,))}) == 3 and not out.any()
    with pytest.raises(ValueError, match="BLOCK"):
        launch(kernel, out, BLOCK=16)


def test_triton_1_meta_parameter():
    @triton.autotune(CONFIGS[:2], ["n"])
    @triton.jit
    def kernel(out, n, **meta):
        tl.store(out, meta["BLOCK"] + meta["EXTRA"])

    for extra in (1, 2):
        assert (
            launch(kernel, np.zeros(1, np.int32), EXTRA=extra)[0]
            == kernel.best_config.kwargs["BLOCK"] + extra
        )
