"""Inline PTX. A GPU runs the text itself, so there these tests check what the translation is held to elsewhere."""

import numpy as np
import pytest
import triton
import triton.language as tl


@triton.jit
def apply(a, b, c, out, TEXT: tl.constexpr, CONSTRAINTS: tl.constexpr, PACK: tl.constexpr):
    i = tl.arange(0, 512)
    operands = [tl.load(a + i), tl.load(b + i), tl.load(c + i)]
    tl.store(
        out + i, tl.inline_asm_elementwise(TEXT, CONSTRAINTS, operands, out.dtype.element_ty, True, PACK)
    )


def run(text, operands, dtype, constraints="=r,r,r,r", pack=1):
    out = np.zeros(512, dtype)
    apply[(1,)](*operands, out, text, constraints, pack)
    return out


def signed(word):
    return word - (word >> 31 << 32)


def permuted(a, b, selectors):
    picks = [selectors >> shift & 15 for shift in (0, 4, 8, 12)]
    chosen = [(b << 32 | a) >> 8 * (pick & 7) & 255 for pick in picks]
    return sum(
        (255 * (byte >> 7) if pick & 8 else byte) << 8 * i
        for i, (pick, byte) in enumerate(zip(picks, chosen))
    )


def extracted(a, position, length):
    bits = [a >> min(position + min(i, length - 1), 31) & 1 if length else 0 for i in range(32)]
    return sum(bit << i for i, bit in enumerate(bits))


INTEGER_CASES = {
    "mad.hi.s32 $0, $1, $2, $3;": lambda a, b, c: (signed(a) * signed(b) >> 32) + c,
    "shf.l.wrap.b32 $0, $1, $2, $3;": lambda a, b, c: (b << 32 | a) << (c & 31) >> 32,
    "lop3.b32 $0, $1, $2, $3, 0xE8; // a majority": lambda a, b, c: a & b | a & c | b & c,
    "prmt.b32 $0, $1, $2, $3;": permuted,
    "{ .reg .b32 t<2>; and.b32 t0, $2, 63; and.b32 t1, $3, 63; bfe.s32 $0, $1, t0, t1; }": (
        lambda a, b, c: extracted(a, b & 63, c & 63)
    ),
    "{ .reg .b32 t; and.b32 t, $2, 63; shr.s32 t, $1, t; bfi.b32 $0, $3, t, 28, 010; }": (
        lambda a, b, c: signed(a) >> (b & 63) & 0x0FFFFFFF | c << 28
    ),
    "{ .reg .pred p; .reg .b32 t; setp.lt.s32 p, $1, $2; popc.b32 t, $3; @!p neg.s32 t, t; mov.b32 $0, t; }": (
        lambda a, b, c: c.bit_count() * (1 if signed(a) < signed(b) else -1)
    ),
    "{ .reg .b64 w; .reg .b32 l, h; mul.wide.u32 w, $1, $2; mov.b64 {l, h}, w; /* fold */ xor.b32 $0, l, h; }": (
        lambda a, b, c: a * b ^ a * b >> 32
    ),
    "{ .reg .b16 l, h; cvt.sat.s16.s32 l, $1; cvt.u16.u32 h, $2; mov.b32 $0, {l, h}; }": (
        lambda a, b, c: min(max(signed(a), -(2**15)), 2**15 - 1) & 0xFFFF | b << 16
    ),
}


@pytest.mark.parametrize("text", INTEGER_CASES, ids=range(len(INTEGER_CASES)))
def test_integer_instructions(text, backend):
    operands = np.random.default_rng(1).integers(0, 2**32, (3, 512), np.uint32)
    expected = [INTEGER_CASES[text](*column) % 2**32 for column in operands.T.tolist()]
    assert run(text, operands, np.uint32).tolist() == expected


def test_the_larger_size_with_the_product_of_the_signs(backend):
    a, b, _ = operands = np.random.default_rng(3).normal(0, 2, (3, 512)).astype(np.float32)
    a[0] = np.nan
    found = run("max.NaN.xorsign.abs.f32 $0, $1, $2;", operands, np.float32)
    np.testing.assert_array_equal(found, np.maximum(abs(a), abs(b)) * np.sign(a * b))


def test_float_instructions(backend):
    a, b, c = operands = np.random.default_rng(2).normal(0, 2, (3, 512)).astype(np.float32)
    text = """{
        .reg .f32 t, u;
        tanh.approx.f32 t, $1;
        ex2.approx.ftz.f32 u, $2;
        fma.rn.f32 t, t, u, 0f3FC00000;
        cvt.rmi.f32.f32 u, $3;
        max.f32 $0, t, u;
    }"""
    expected = np.maximum(np.tanh(a) * np.exp2(b) + 1.5, np.floor(c))
    np.testing.assert_allclose(run(text, operands, np.float32, "=f,f,f,f"), expected, rtol=1e-3, atol=1e-3)


def test_pairs_of_halves(backend):
    a, b, c = operands = np.random.default_rng(3).normal(0, 2, (3, 512)).astype(np.float16)
    out = run("fma.rn.relu.f16x2 $0, $1, $2, $3;", operands, np.float16, pack=2)
    np.testing.assert_array_equal(out, np.maximum((a.astype(float) * b + c).astype(np.float16), 0))


def test_narrow_results_from_wide_operands(backend):
    operands = np.random.default_rng(4).normal(0, 2, (3, 512)).astype(np.float32)
    out = run("cvt.rn.f16x2.f32 $0, $2, $1;", operands, np.float16, "=r,f,f,f,f,f,f", pack=2)
    np.testing.assert_array_equal(out, operands[0].astype(np.float16))


def test_a_register_may_be_wider_than_its_element(backend):
    a, b, _ = operands = np.random.default_rng(5).integers(0, 256, (3, 512), np.uint8)
    np.testing.assert_array_equal(run("mad.lo.u32 $0, $1, 3, $2;", operands, np.uint8), a * 3 + b)


@pytest.mark.backends("cpu", "interp", "sim")
@pytest.mark.parametrize(
    "text, name",
    [
        ("mov.u32 $0, %laneid;", "%laneid"),
        ("ld.shared.b32 $0, [$1];", "ld.shared.b32"),
        ("add.cc.u32 $0, $1, $2;", "add.cc"),
    ],
)
def test_the_rest_is_refused_by_name(text, name, backend):
    with pytest.raises(triton.compiler.errors.UnsupportedLanguageConstruct, match=f"'{name}.* only on a GPU"):
        run(text, np.zeros((3, 512), np.uint32), np.uint32)
