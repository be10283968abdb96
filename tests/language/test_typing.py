"""The types and values of expressions: promotion, constants, casts and Python's own arithmetic."""

import itertools

import numpy as np
import pytest
import triton
import triton.language as tl


def with_expression(kernel, expression):
    edited = triton.JITFunction(kernel.fn)
    edited._unsafe_update_src(edited.src.replace("EXPRESSION", expression))
    return edited


@triton.jit
def show_type(A: tl.constexpr, B: tl.constexpr):
    a, b = tl.full([4], 1, A), tl.full([4], 1, B)  # noqa: F841
    assigned = 2.0  # noqa: F841
    tl.static_print((EXPRESSION).dtype)  # noqa: F821


# The rules are those of Triton 3.6.
@pytest.mark.parametrize(
    "a, b, expression, expected",
    [
        ("fp64", "fp32", "a + b", "fp64"),
        ("fp16", "bf16", "a + b", "fp16"),
        ("fp16", "int64", "a * b", "fp16"),
        ("bf16", "int8", "a * b", "fp32"),
        ("fp8e5", "fp8e4nv", "tl.where(True, a, b)", "fp16"),
        ("int8", "int16", "a - b", "int16"),
        ("int32", "uint32", "a & b", "uint32"),
        ("uint8", "int16", "a + b", "int16"),
        ("int1", "int1", "a + b", "int1"),
        ("int8", "int8", "a + 100", "int8"),
        ("int1", "int1", "a + 1", "int32"),
        ("int64", "int8", "a * 0.5", "fp32"),
        ("fp16", "int8", "a * 0.5", "fp16"),
        ("fp16", "int8", "a * assigned", "fp32"),
        ("fp16", "int8", "tl.maximum(a, 0.0)", "fp32"),
        ("bf16", "bf16", "tl.minimum(a, b)", "fp32"),
        ("fp16", "fp16", "a / b", "fp32"),
        ("bf16", "fp16", "a % 3", "fp32"),
        ("int8", "int8", "a / b", "fp32"),
        ("int8", "int8", "a // 3", "int8"),
        ("fp16", "int8", "tl.where(b > 0, a, 0)", "fp16"),
        ("fp16", "fp16", "tl.fma(a, 2.0, b)", "fp32"),
        ("int32", "int8", "tl.umulhi(a, 0xD2511F53)", "uint32"),
        ("int8", "uint8", "tl.join(a, b)", "int8"),
        ("int8", "int8", "tl.sum(a)", "int32"),
        ("int1", "int8", "tl.sum(a)", "uint32"),
        ("fp16", "int8", "tl.sum(a)", "fp16"),
        ("fp16", "int8", "tl.max(a)", "fp32"),
        ("int8", "int8", "tl.cdiv(7, 2)", "int32"),
        ("int8", "int8", "tl.core.to_tensor(2**31)", "uint32"),
        ("int8", "int8", "tl.core.to_tensor(-(2**31) - 1)", "int64"),
        ("int8", "int8", "tl.core.to_tensor(2**63)", "uint64"),
        ("int8", "int8", "tl.core.to_tensor(1e300)", "fp64"),
    ],
)
def test_result_type(a, b, expression, expected, capsys):
    with_expression(show_type, expression).warmup(tl.dtype(a), tl.dtype(b), grid=(1,), _target="interp")
    assert capsys.readouterr().out.strip() == expected


@triton.jit
def show_value(x: tl.constexpr, y: tl.constexpr):
    tl.static_print(repr(EXPRESSION))  # noqa: F821


@pytest.mark.parametrize(
    "expression",
    [
        "(x + y, x - y, x * y, x / y, x // y, x % y, -x, +y)",
        "(x < y, x <= y, x == y, x != y, x > y, x >= y, not x, x and y, x or y)",
        "(min(x, y), max(x, y), abs(x), int(x), float(y), bool(x), round(x), divmod(x, y))",
        "(int(x) << 40, int(x) >> 1, int(x) & int(y), int(x) | 5, ~int(x), int(x) ** 2, 2**-2)",
        "(x in (1, -7), y not in [2], (x, y) < (y, x), (x,) * 2 + (y,), f'{x}:{y!r}')",
    ],
)
def test_constants_follow_python(expression, capsys):
    kernel = with_expression(show_value, expression)
    for x, y in itertools.product([-7, 0, True, 2.5, -1e17], [2, -3, 0.1]):
        kernel.warmup(x, y, grid=(1,), _target="interp")
        assert capsys.readouterr().out.strip() == repr(eval(expression)), (x, y)


@pytest.mark.parametrize(
    "expression",
    [
        "(x[1], x[-1], x[1:], x[::-1], x[-9:2], x[3:0:-2], len(x), x.index(4), x.count(1))",
        "tuple([a * b for a in x for b in range(2) if a > 1])",
        "(tuple(zip(x, y)), tuple(enumerate(y, 1)), tuple(sorted(x)), sum(x), any(x), all(x), tuple(reversed(x)))",
        "(y.upper(), y[1:], y.startswith('fp'), y.endswith(('4', '6')), 'p1' in y, y.replace('1', '3'), int(y[2:]))",
        "(y.title(), '%s!' % y, f'{x[0]:03d}', '-'.join(y.split('1')), (5).bit_length())",
    ],
)
def test_sequences_follow_python(expression, capsys):
    x, y = (3, 1, 4, 1), "fp16"
    with_expression(show_value, expression).warmup(x, y, grid=(1,), _target="interp")
    assert capsys.readouterr().out.strip() == repr(eval(expression))


def test_mixed_signs(backend):
    @triton.jit
    def kernel(signed, unsigned, out):
        a, b = tl.load(signed), tl.load(unsigned)
        tl.store(out + 0, (a >> b).to(tl.int32))
        tl.store(out + 1, b.to(tl.uint8) > -1)
        tl.store(out + 2, a.to(tl.int8) < 1000)
        tl.store(out + 3, tl.load(out + 2 - b + 1 - 1))
        tl.store(out + 4, tl.load(out + 200 - tl.full([], 200, tl.uint8)))

    out = np.zeros(5, np.int32)
    kernel[(1,)](np.array([-64], np.int32), np.array([2], np.uint32), out)
    assert out.tolist() == [-16, 1, 1, -16, -16]


def test_a_pointer_is_true_unless_it_is_null(backend):
    @triton.jit
    def kernel(out, address):
        other = address.to(out.dtype)
        tl.store(out, (out and other) + 2 * (other or out) + 4 * (not other))

    out = np.zeros(1, np.int32)
    kernel[(1,)](out, 0)
    assert out[0] == 6


def test_a_literal_keeps_its_digits_in_float64(backend):
    @triton.jit
    def kernel(out):
        tl.store(out, 0.1)
        tl.store(out + 1, tl.maximum(tl.zeros([], tl.float64), 0.1))
        tl.store(out + 2, tl.load(out) == 0.1)
        tl.store(out + 3, tl.load(out, mask=False, other=0.1) * 0.3)

    out = np.zeros(4)
    kernel[(1,)](out)
    assert out.tolist() == [0.1, 0.1, 1.0, 0.1 * 0.3]


def test_float8e4b15_round_trip_and_ties(backend):
    @triton.jit
    def kernel(wide, narrow, back):
        i = tl.arange(0, 256)
        small = tl.load(wide + i).to(tl.float8e4b15)
        tl.store(narrow + i, small.to(tl.uint8, bitcast=True))
        tl.store(back + i, small.to(tl.float32))

    exact = (np.arange(127, dtype=np.uint16) << 7).view(np.float16).astype(np.float32)
    wide = np.concatenate([-exact, (exact[:-1] + exact[1:]) / 2, [1e9, exact[1] * 0.5001, 0]]).astype(
        np.float32
    )
    narrow, back = np.zeros(256, np.uint8), np.zeros(256, np.float32)
    kernel[(1,)](wide, narrow, back)
    assert narrow.tolist() == [*range(128, 255), *[code + code % 2 for code in range(126)], 126, 1, 0]
    np.testing.assert_array_equal(back[:127], -exact)


def test_an_argument_of_one_is_a_constant_only_if_it_must_be(backend):
    @triton.jit
    def kernel(out, stride, count):
        tl.static_assert(stride == 1)
        tl.store(out + tl.arange(0, 4) * stride, count.to(tl.int32))

    out = np.zeros(4, np.int32)
    for count in (1, 7):
        kernel[(1,)](out, 1, count)
        assert out.tolist() == [count] * 4
    with pytest.raises(triton.CompilationError, match="must be known at compile time"):
        kernel[(1,)](out, 2, 1)


@pytest.mark.backends("cpu", "interp", "sim")
def test_float8e4b15_in_memory(backend):
    @triton.jit
    def double(x):
        tl.store(x, tl.load(x) * 2)

    x = np.array([0b1_0111_010], np.uint8)
    double[(1,)](triton.reinterpret(x, tl.float8e4b15))
    assert x[0] == 0b1_1000_010
