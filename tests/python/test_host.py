"""Kernels that reach live Python objects, and the kernel objects that Python gets back."""

import enum
import linecache
import math
import pickle
import sys
import threading

import numpy as np
import pytest
import triton
import triton.language as tl
from triton.compiler import ASTSource

GAIN = tl.constexpr(3)


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


@triton.constexpr_function
def half_width(kind):
    return tl.core.get_int_dtype(kind.primitive_bitwidth // 2, signed=True)


@triton.jit
def amplify(out, source, N: tl.constexpr):
    tl.store(out + tl.arange(0, N), GAIN * tl.load(source + tl.arange(0, N)))


def result_of(kernel, *args, **kwargs):
    out = np.zeros(1)
    kernel[(1,)](out, *args, **kwargs)
    return out[0]


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    monkeypatch.setenv("TILEC_BACKEND", "interp")


def test_closures_modules_enums_and_constexpr_functions():
    offset = 10

    @triton.jit
    def kernel(out, COLOUR: tl.constexpr):
        if COLOUR == Colour.RED:
            tl.store(out, offset + math.factorial(4))
        else:
            tl.store(out, half_width(tl.int64).primitive_bitwidth)

    assert [result_of(kernel, colour) for colour in Colour] == [34, 32]


def test_builtin_may_hand_a_run_time_value_back():
    @tl.core.builtin
    def pick(flag, first, second, _semantic=None):
        assert isinstance(flag, tl.constexpr) and isinstance(first, tl.tensor)
        return first if flag.value else second

    @triton.jit
    def kernel(out, a, b, FLAG: tl.constexpr):
        tl.store(out, pick(FLAG, a, b))

    assert [result_of(kernel, 5, 6, flag) for flag in (True, False)] == [5, 6]


def test_function_of_a_bitcode_library_is_refused_by_name():
    @tl.core.extern
    def cube_root(x, _semantic=None):
        symbols = {(tl.float32,): ("cube_root", tl.float32)}
        return tl.core.extern_elementwise("mine", "mine.bc", [x], symbols, True, _semantic=_semantic)

    @triton.jit
    def kernel(out, x):
        tl.store(out, cube_root(x))

    with pytest.raises(triton.CompilationError, match="'cube_root' is not in libdevice"):
        result_of(kernel, 27.0)


def test_assigning_a_global_recompiles(monkeypatch):
    source = np.ones(1)
    first = amplify[(1,)](source.copy(), source, 1)
    monkeypatch.setitem(globals(), "GAIN", tl.constexpr(3))
    assert amplify[(1,)](source.copy(), source, 1) is first
    monkeypatch.setitem(globals(), "GAIN", tl.constexpr(8))
    assert result_of(amplify, source, 1) == 8


def test_error_has_its_place_and_python_cause():
    @triton.constexpr_function
    def broken():
        raise LookupError("no such table")

    @triton.jit
    def kernel(out):
        tl.store(out, broken())

    with pytest.raises(triton.CompilationError, match="LookupError: no such table") as caught:
        result_of(kernel)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.path, error.line, error.column) == (__file__, kernel.fn.__code__.co_firstlineno + 2, 23)
    assert f"{__file__}:{error.line}:23" in str(error) and "tl.store(out, broken())" in str(error)
    assert isinstance(caught.value.__cause__, LookupError)


def test_interrupt_while_compiling_stays_an_interrupt():
    @triton.constexpr_function
    def interrupt():
        raise KeyboardInterrupt

    @triton.jit
    def kernel(out):
        interrupt()

    with pytest.raises(KeyboardInterrupt):
        result_of(kernel)


def test_static_print_goes_to_standard_output(capsys):
    @triton.jit
    def kernel(out, N: tl.constexpr):
        tl.static_print("N is", N)

    result_of(kernel, 12)
    assert capsys.readouterr().out == "N is 12\n"


def define(text, monkeypatch=None):
    """Runs `text` as a notebook runs a cell."""
    name, scope = "<cell 7>", {"triton": triton, "tl": tl, "__name__": "cell"}
    if monkeypatch:
        monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(keepends=True), name))
    exec(compile(text, name, "exec"), scope)
    return scope["kernel"]


CELL = "@triton.jit\ndef kernel(out):\n    tl.store(out, 41)\n"


def test_source_from_a_notebook_and_edited_afterwards(monkeypatch):
    kernel = define(CELL, monkeypatch)
    monkeypatch.delitem(linecache.cache, "<cell 7>")
    before = result_of(kernel), kernel.cache_key
    kernel._unsafe_update_src(kernel.src.replace("41", "42"))
    assert (before[0], result_of(kernel)) == (41, 42)
    assert kernel.cache_key != before[1]


def test_missing_source_says_what_to_do():
    with pytest.raises(triton.CompilationError, match="define kernels in a file or a notebook"):
        result_of(define(CELL))


def test_language_functions_refuse_to_run_outside_kernels():
    with pytest.raises(ValueError, match="did you forget @triton.jit"):
        tl.arange(0, 4)
    with pytest.raises(RuntimeError, match=r"amplify\[grid\]"):
        amplify(1, 2, 3)
    assert not hasattr(tl, "_experimental_make_tensor_descriptor")


def test_warmup_and_relaunch(backend):
    source, out = np.arange(9, dtype=np.float32), np.zeros(8, np.float32)
    compiled = amplify.warmup(
        triton.MockTensor(tl.float32), triton.MockTensor(np.float32), N=8, grid=(1,), num_warps=2
    )
    assert (compiled.name, compiled.metadata.num_warps, compiled.writes) == ("amplify", 2, ("out",))
    assert list(compiled.asm)[-1] == {"cpu": "c", "interp": "ir"}.get(backend, "ptx")
    assert all("amplify" in text for text in compiled.asm.values())
    compiled[(1, 1, 1)](out, source[1:], 8)  # not aligned as the mock was
    assert out.tolist() == [3 * value for value in range(1, 9)]


def test_compile_from_a_signature():
    @triton.jit
    def kernel(out, big, SHIFT: tl.constexpr):
        tl.store(out, big << SHIFT)

    source = ASTSource(kernel, {"out": "*fp64", "big": "i64", "SHIFT": "constexpr"}, {"SHIFT": 40})
    compiled = triton.compile(source, triton.backends.compiler.GPUTarget("cpu", "", 0), {"num_warps": 1})
    assert result_of(compiled, 3) == result_of(compiled, 3, 40) == 3 << 40


def test_relaunch_with_a_constant_among_the_arguments():
    @triton.jit
    def kernel(out, SHIFT: tl.constexpr, value):
        tl.store(out, value << SHIFT)

    compiled = kernel.warmup(np.zeros(1), 4, 1, grid=(1,))
    assert result_of(compiled, 3) == result_of(compiled, None, 3) == 48


def test_hooks_and_subclasses_see_every_launch(monkeypatch):
    class Counted(triton.JITFunction):
        def run(self, *args, **kwargs):
            events.append("run")
            return super().run(*args, **kwargs)

    events, kernel = [], Counted(amplify.fn, launch_metadata=lambda grid, metadata, args: {"n": args["N"]})
    kernel.add_pre_run_hook(lambda *args, **kwargs: events.append(len(args)))
    triton.knobs.runtime.launch_enter_hook.add(hook := lambda metadata: events.append(metadata.get()["n"]))
    try:
        assert result_of(kernel, np.ones(1), N=1) == 3
    finally:
        triton.knobs.runtime.launch_enter_hook.remove(hook)
    assert events == ["run", 2, 1]


def test_a_preloaded_variant_serves_the_launch():
    @triton.jit
    def scaled(x, pair, KIND: tl.constexpr):
        tl.store(x, (tl.load(x) * pair[0]).to(KIND) + pair[1])

    announced, x = [], np.full(2, 1.5, np.float32)[1:]
    with triton.knobs.runtime.scope():
        triton.knobs.runtime.jit_cache_hook = lambda compile, **_: announced.append(compile)
        scaled[(1,)](x, (3, tl.constexpr(2)), tl.int32, num_warps=2)
        scaled.device_caches[0][0].clear()
        preloaded = scaled.preload(announced[0]["specialization_data"])
        assert scaled[(1,)](x, (3, tl.constexpr(2)), tl.int32, num_warps=2) is preloaded
    assert len(announced) == 2 and x[0] == 20
    with pytest.raises(triton.ArgumentError, match="cannot preload"):
        amplify.preload(announced[0]["specialization_data"])


def test_override_arch_picks_the_gpu(monkeypatch):
    monkeypatch.setenv("TILEC_BACKEND", "sim")
    with triton.knobs.runtime.scope():
        triton.knobs.runtime.override_arch = "sm80"
        assert ".target sm_80" in amplify[(1,)](np.ones(1), np.ones(1), 1).asm["ptx"]


def test_refusals_have_tritons_classes_too():
    with pytest.raises(OverflowError):
        amplify[(1,)](np.ones(1), 2**64, 1)
    with pytest.raises(AssertionError, match="power of 2"):
        amplify[(1,)](np.ones(1), np.ones(1), 1, num_warps=3)


def test_triton_interpret_picks_the_interpreter(monkeypatch):
    monkeypatch.delenv("TILEC_BACKEND")
    with triton.knobs.runtime.scope():
        triton.knobs.runtime.interpret = True
        assert amplify[(1,)](np.ones(1), np.ones(1), 1).metadata.target.arch == "interp"
    assert not triton.knobs.runtime.interpret


@pytest.mark.backends("cpu")
def test_python_runs_while_a_kernel_does(backend):
    @triton.jit
    def wait_for_reply(flags):
        tl.atomic_xchg(flags, 1)
        while tl.atomic_add(flags + 1, 0) == 0:
            pass

    flags = np.zeros(2, np.int32)
    thread = threading.Thread(target=wait_for_reply[(1,)], args=(flags,), daemon=True)
    thread.start()
    while flags[0] == 0 and thread.is_alive():
        thread.join(0.001)
    flags[1] = 1
    thread.join()
    assert flags.tolist() == [1, 1]


@pytest.mark.backends("cpu")
def test_driver_describes_the_machine(backend):
    active = triton.runtime.driver.active
    target = active.get_current_target()
    properties = active.utils.get_device_properties(active.get_current_device())
    assert target.backend == ("cuda" if triton.backends.backends["nvidia"].driver.is_active() else "cpu")
    assert min(properties[name] for name in ("multiprocessor_count", "max_shared_mem", "max_num_regs")) > 0
    assert sys.modules["triton"].runtime.driver.driver.active is active


def test_types_outside_kernels():
    assert (
        repr(tl.bfloat16) == "triton.language.bfloat16"
        and str(tl.pointer_type(tl.float16)) == "pointer<fp16>"
    )
    assert tl.dtype("fp32") == tl.float32 != tl.int32 and tl.float32.is_fp32() and not tl.int8.is_floating()
    assert (tl.int8.get_int_min_value(), tl.uint16.get_int_max_value(), tl.float8e5.itemsize) == (
        -128,
        65535,
        1,
    )
    assert 7 - tl.constexpr(2) * 3 == 1 and [0, 5][tl.constexpr(1)] == 5
    assert [triton.next_power_of_2(n) for n in (0, 1, 5, 8)] == [0, 1, 8, 8] and triton.cdiv(9, 4) == 3
