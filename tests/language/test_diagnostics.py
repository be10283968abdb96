"""A wrong kernel is told where it is wrong, and why."""

import numpy as np
import pytest
import triton
import triton.language as tl


@triton.jit
def halve(x):
    return x // 2


@triton.jit
def forever(n):
    return forever(n - 1) if n > 0 else n


@triton.jit
def uneven(n):
    if n > 0:
        return n
    return 0.5


@triton.jit
def template(p, read_only: tl.const, n, N: tl.constexpr):
    i = tl.arange(0, N)
    x = tl.load(p + i)  # noqa: F841
    BODY  # noqa: F821, B018


def error_of(body):
    kernel = triton.JITFunction(template.fn)
    kernel._unsafe_update_src(kernel.src.replace("BODY", body.replace("\n", "\n    ")))
    array = np.zeros(16, np.float32)
    with pytest.raises(triton.TritonError) as caught:
        kernel.warmup(array, array, 5, 16, grid=(1,), _target="interp")
    return caught.value


# The body; the text that the caret stands under; and what is said.
CASES = [
    ("y = x + z", "z", "name 'z' is not defined"),
    ("tl.lod(p)", "tl.lod", "has no attribute 'lod'"),
    ("tl.load(p, msk=True)", "tl.load", "load() has no parameter 'msk'"),
    ("tl.store(p)", "tl.store", "store() needs an argument for 'value'"),
    ("halve(1, 2)", "halve", "halve() takes at most 1 positional arguments"),
    (
        "tl.arange(0, n)",
        "tl.arange",
        "'end' must be an integer known at compile time, but is a run-time int32",
    ),
    ("M = N\ntl.zeros([M], tl.int8)", "tl.zeros", "`name: tl.constexpr`"),
    ("tl.arange(0, 12)", "tl.arange", "must be a power of 2, but is from 0 to 12"),
    ("tl.zeros([2048, 1024], tl.int8)", "tl.zeros", "at most 1048576 elements"),
    ("x + tl.arange(0, 8)", "x +", "the shapes [16] and [8] do not broadcast together"),
    ("x[0]", "x[0]", "unsupported tensor index"),
    ("x[0] = 1", "x[0] =", "cannot assign to a subscript"),
    ("x**2", "x**2", "tensors have no operator '**'"),
    ("x & 1", "x &", "invalid operands of type fp32 and int32"),
    ("i.to(tl.uint8) + 256", "i.to", "the constant 256 is out of range for type uint8"),
    ("i.to(tl.uint32) // i", "i.to", "different signedness"),
    ("p + 0.5", "p +", "invalid operands of type pointer<fp32> and fp32"),
    ("i and n", "i and", "needs two int1 operands"),
    ("x.to(tl.int16, bitcast=True)", "x.to", "cannot bitcast fp32, of 32 bits, to int16"),
    ("x.to(tl.float8e4b8)", "x.to", "not supported in this architecture"),
    ("tl.exp(x.to(tl.float16))", "tl.exp", "fp16"),
    ("tl.load(p, other=0)", "tl.load", "'other' cannot be given without 'mask'"),
    ("tl.load(p + i, mask=i)", "tl.load", "'mask' must be of type int1"),
    ("tl.store(p, x)", "tl.store", "'value' must be a scalar, as the pointer is"),
    ("tl.store(read_only + i, x)", "tl.store", "Cannot store to a constant pointer"),
    ("tl.atomic_add(p, 1, sem='lax')", "tl.atomic", "'sem' must be one of (acq_rel acquire release relaxed)"),
    ("tl.sum(x, 1)", "tl.sum", "sum: invalid axis 1 for 1 dimensions"),
    ("tl.dot(x[:, None], x[:, None])", "tl.dot", "the shapes [16, 1] and [16, 1] do not multiply"),
    (
        "tl.advance(tl.make_block_ptr(p, n, 1, 0, N, 0), 1)",
        "tl.advance",
        "the result of 'advance' is not used",
    ),
    ("if x > 0: pass", "if x", "a condition must be one value"),
    ("if n > 0: y = 1\nx + y", "y", "only one arm of a run-time 'if' sets it"),
    ("if n > 0: x = i\nx + 1", "if n", "for x: it is a tensor int32[16] in one arm of this run-time 'if'"),
    ("for j in range(n): y = j\nx + y", "y", "first set inside a run-time loop"),
    (
        "for j in range(n): x = i",
        "for j",
        "'x' is a tensor fp32[16] before this loop, but a tensor int32[16]",
    ),
    ("for j in range(0.5): pass", "for j", "must be scalar integers"),
    ("a, b = 1, 2, 3", "a, b", "cannot unpack 3 values into 2 targets"),
    ("N: tl.constexpr = 2", "N:", "'N' is already defined"),
    ("N // 0", "N //", "division by zero"),
    ("2**200", "2**", "at most 128 bits"),
    ("try: pass\nexcept: pass", "try", "'try' is not supported in a kernel"),
    ("raise ValueError(f'{N} is wrong')", "raise", "ValueError: 16 is wrong"),
    ("tl.static_assert(N < 4, f'N is {N}')", "tl.static", "static assertion failed: N is 16"),
    ("tl.static_assert(n < 4)", "tl.static", "must be known at compile time"),
    ("uneven(n)", "if n", "Return type mismatch"),
    ("error_of(x)", "error_of", "decorate it with @triton.jit"),
    ("forever(n)", "", "a recursion must end at compile time"),
    ("t = ()\nfor j in tl.static_range(99): t = (t, t)", "(t, t)", "a tuple may hold"),
]


@pytest.mark.parametrize("body, marked, cause", CASES, ids=[case[0] for case in CASES])
def test_place_and_cause(body, marked, cause):
    error = error_of(body)
    assert isinstance(error, triton.CompilationError)
    assert cause in error.error_message
    _, line, carets = str(error).splitlines()[:3]
    assert line[carets.index("^") :].startswith(marked)


def test_the_chain_of_calls_leads_back_to_the_kernel():
    error = error_of("y = halve(x)")
    assert (error.path, error.line, error.column) == (__file__, halve.fn.__code__.co_firstlineno + 2, 12)
    assert str(error).index("return x // 2") < str(error).index("y = halve(x)")
