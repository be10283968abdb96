"""Kernels that grow without bound in one respect each: a function from a size to the source."""

HEAD = """
import triton
import triton.language as tl

@triton.jit
def recurse(v, N: tl.constexpr):
    return v if N == 0 else recurse(v + 1, N - 1)

@triton.jit
def doubling(v, N: tl.constexpr):
    return v * v if N == 0 else doubling(doubling(v, N - 1), N - 1)

@triton.jit
def kernel(x, n):
    i = tl.arange(0, 64)
    v = tl.load(x + i)
"""


def kernel(*lines):
    return HEAD + "".join(f"    {line}\n" for line in [*lines, "tl.store(x + i, v)"])


def nested(header, size):
    return kernel(*(" " * depth + header.format(depth) for depth in range(size)), " " * size + "v += 1")


SHAPES = dict(
    statements=lambda size: kernel(*(f"v = v * v + {k}" for k in range(size))),
    variables=lambda size: kernel(
        *(f"w{k} = v * {k}" for k in range(size)), *(f"v += w{k}" for k in range(size))
    ),
    unrolled=lambda size: kernel(f"for k in tl.static_range({size}):", "    v = v * v + k"),
    accesses=lambda size: kernel(
        f"for k in tl.static_range({size}):", "    tl.store(x + i + k, tl.load(x + i + 2 * k) + v)"
    ),
    addresses=lambda size: kernel(
        "p = x + i", f"for k in tl.static_range({size}):", "    p += n + i", "    v += tl.load(p, i < n)"
    ),
    reductions=lambda size: kernel(f"for k in tl.static_range({size}):", "    v -= tl.max(v * v, 0)"),
    loops=lambda size: kernel(
        f"for k in tl.static_range({size}):", "    for j in range(n):", "        v = v * v + k"
    ),
    branches=lambda size: kernel(f"for k in tl.static_range({size}):", "    if n > k:", "        v = v * v"),
    returns=lambda size: kernel(*(line for k in range(size) for line in (f"if n == {k}:", "    return"))),
    breaks=lambda size: kernel(
        "for j in range(n):",
        *(line for k in range(size) for line in (f"    if j == {k}:", "        break", "    v += 1")),
    ),
    elifs=lambda size: kernel("if n < 0: v += 1", *(f"elif n == {k}: v *= {k}" for k in range(size))),
    terms=lambda size: kernel("v = v" + " * v + v" * (size // 2)),
    methods=lambda size: kernel("v = v" + ".to(tl.float16).to(tl.float32)" * (size // 4)),
    brackets=lambda size: kernel("v = " + "tl.abs(1 - " * size + "v" + ")" * size),
    nested_loops=lambda size: nested("for j{} in range(n):", size),
    nested_branches=lambda size: nested("if n > {}:", size),
    recursion=lambda size: kernel(f"v = recurse(v, {size})"),
    call_tree=lambda size: kernel(f"v = doubling(v, {size.bit_length()})"),
    tile=lambda size: kernel(f"v += tl.sum(tl.load(x + tl.arange(0, {64 << size.bit_length()})), 0)"),
    constants=lambda size: kernel(f"t: tl.constexpr = (1, 2) * {size}", f"v += len(t) + (2 ** {size}) % 3"),
)
