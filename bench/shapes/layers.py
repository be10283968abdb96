"""The other layers of a model, written as kernel libraries write them."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from harness import Case, pick, workload


def tokens(device):
    return pick(device, cuda=16384, cpu=1024)


@triton.jit
def rotary_kernel(out, x, cos, sin, HEADS: tl.constexpr, HALF: tl.constexpr, PAIRED: tl.constexpr):
    token, heads, half = tl.program_id(0), tl.arange(0, HEADS)[:, None], tl.arange(0, HALF)[None, :]
    c, s = tl.load(cos + token * HALF + half), tl.load(sin + token * HALF + half)
    row = (token * HEADS + heads) * 2 * HALF
    if PAIRED:
        at = row + tl.arange(0, 2 * HALF)[None, :]
        a, b = tl.split(tl.reshape(tl.load(x + at), (HEADS, HALF, 2)))
        tl.store(out + at, tl.interleave(a * c - b * s, b * c + a * s))
    else:
        a, b = tl.load(x + row + half), tl.load(x + row + HALF + half)
        tl.store(out + row + half, a * c - b * s)
        tl.store(out + row + HALF + half, b * c + a * s)


def rotary(device, paired):
    x = torch.randn(tokens(device), 32, 128, device=device)
    cos, sin = torch.randn(2, len(x), 1, 64, device=device)
    out = torch.empty_like(x)

    def run():
        rotary_kernel[(len(x),)](out, x, cos, sin, 32, 64, paired)
        return out

    def peer():
        a, b = (x[..., 0::2], x[..., 1::2]) if paired else x.chunk(2, -1)
        return torch.stack([a * cos - b * sin, b * cos + a * sin], -1 if paired else -2).view_as(x)

    return Case(run, peer, (x,), moved=2 * x.nbytes)


@workload
def rotary_halves(device):
    return rotary(device, paired=False)


@workload
def rotary_pairs(device):
    return rotary(device, paired=True)


@triton.jit
def swiglu_kernel(out, gate, up, n, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    at = tl.program_id(0).to(tl.int64) * n + cols
    g = tl.load(gate + at, mask=cols < n, other=0).to(tl.float32)
    tl.store(
        out + at,
        (g * tl.sigmoid(g)).to(tl.bfloat16) * tl.load(up + at, mask=cols < n, other=0),
        mask=cols < n,
    )


@workload
def swiglu(device):
    gate, up, out = torch.randn(3, tokens(device), 5632, device=device, dtype=torch.bfloat16)

    def run():
        swiglu_kernel[(len(out),)](out, gate, up, 5632, 8192, num_warps=16)
        return out

    return Case(run, lambda: F.silu(gate) * up, (gate, up), tolerance=2e-3, moved=3 * out.nbytes)


@triton.jit
def norm_gradient_kernel(dx, dw, dy, x, w, n, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    weight, total = tl.load(w + cols, mask=cols < n, other=0.0), tl.zeros((BLOCK,), tl.float32)
    for row in range(tl.program_id(0) * ROWS, (tl.program_id(0) + 1) * ROWS):
        grad = tl.load(dy + row * n + cols, mask=cols < n, other=0.0)
        value = tl.load(x + row * n + cols, mask=cols < n, other=0.0)
        inverse = tl.rsqrt(tl.sum(value * value) / n + 1e-6)
        unit, scaled = value * inverse, grad * weight
        tl.store(dx + row * n + cols, inverse * (scaled - unit * tl.sum(scaled * unit) / n), mask=cols < n)
        total += grad * unit
    tl.atomic_add(dw + cols, total, mask=cols < n)


@workload
def rms_norm_gradient(device):
    x, dy, dx = torch.randn(3, tokens(device), 3072, device=device)
    w, dw = torch.randn(2, 3072, device=device)

    def run():
        norm_gradient_kernel[(len(x) // 16,)](dx, dw.zero_(), dy, x, w, 3072, 16, 4096, num_warps=8)
        return dx

    def peer():
        inverse = x.square().mean(1, keepdim=True).add(1e-6).rsqrt()
        unit, scaled = x * inverse, dy * w
        (dy * unit).sum(0)
        return inverse * (scaled - unit * (scaled * unit).mean(1, keepdim=True))

    return Case(run, peer, (x, dy), moved=3 * x.nbytes)


@triton.jit
def embedding_kernel(out, table, indices, n, ROWS: tl.constexpr, COLS: tl.constexpr):
    rows, cols = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.program_id(1) * COLS + tl.arange(0, COLS)
    picked = tl.load(table + tl.load(indices + rows)[:, None] * n + cols[None, :], mask=cols[None, :] < n)
    tl.store(out + rows[:, None] * n + cols[None, :], picked, mask=cols[None, :] < n)


@workload
def embedding(device):
    table, indices = (
        torch.randn(16000, 768, device=device),
        torch.randint(16000, (8 * tokens(device),), device=device),
    )
    out, peer_out = torch.empty(2, len(indices), 768, device=device)

    def run():
        embedding_kernel[len(indices) // 128, 6](out, table, indices, 768, 128, 128)
        return out

    return Case(
        run,
        lambda: torch.index_select(table, 0, indices, out=peer_out),
        (table,),
        tolerance=0,
        moved=2 * out.nbytes,
    )


@triton.jit
def quantize_kernel(out, scales, x, GROUP: tl.constexpr):
    at = tl.program_id(0) * GROUP + tl.arange(0, GROUP)
    values = tl.load(x + at).to(tl.float32)
    scale = tl.max(tl.abs(values)) * (1 / 448)
    tl.store(out + at, (values / scale).to(tl.float8e4nv))
    tl.store(scales + tl.program_id(0), scale)


@workload
def quantize_groups(device):
    x = torch.randn(32 * tokens(device), 128, device=device, dtype=torch.bfloat16)
    out, scales = torch.empty_like(x, dtype=torch.float8_e4m3fn), torch.empty(len(x), 1, device=device)

    def run():
        quantize_kernel[(len(x),)](out, scales, x, 128, num_warps=1)
        return scales

    def peer():
        scale = x.abs().amax(1, keepdim=True).float() / 448
        (x / scale).to(torch.float8_e4m3fn)
        return scale

    return Case(run, peer, (x,), moved=x.nbytes + out.nbytes)


@triton.jit
def argmax_kernel(out, x, n, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * n + cols, mask=cols < n, other=float("-inf"))
    tl.store(out + tl.program_id(0), tl.argmax(row, 0))


@workload
def argmax_rows(device):
    x = torch.randn(tokens(device), 6000, device=device)
    out = torch.empty(len(x), device=device, dtype=torch.int64)

    def run():
        argmax_kernel[(len(x),)](out, x, 6000, 8192, num_warps=8)
        return out

    return Case(run, lambda: x.argmax(1), (x,), moved=x.nbytes)


@triton.jit
def sort_kernel(out, x, N: tl.constexpr):
    at = tl.program_id(0) * N + tl.arange(0, N)
    tl.store(out + at, tl.sort(tl.load(x + at)))


@workload
def sort_rows(device):
    x, out = torch.randn(2, 4 * tokens(device), 256, device=device)

    def run():
        sort_kernel[(len(x),)](out, x, 256)
        return out

    return Case(run, lambda: x.sort(1).values, (x,), tolerance=0, moved=2 * x.nbytes)


@triton.jit
def dropout_kernel(out, x, keep, seed, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.where(tl.rand(seed, at) < keep, tl.load(x + at) / keep, 0.0))


@workload
def dropout(device):
    """It draws its numbers but keeps every element, so that the result can be checked."""
    x, out = torch.randn(2, 2048 * tokens(device), device=device)

    def run():
        dropout_kernel[(len(x) // 1024,)](out, x, 1.0, 7, 1024)
        return out

    return Case(run, lambda: F.dropout(x, 0.1), (x,), lambda: x, moved=2 * x.nbytes)


@triton.jit
def stencil_kernel(out, x, weight, length, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    channel, at = tl.program_id(1), tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), tl.float32)
    for tap in tl.static_range(WIDTH):
        earlier = at - (WIDTH - 1) + tap
        value = tl.load(x + channel * length + earlier, mask=(earlier >= 0) & (earlier < length), other=0.0)
        total += value * tl.load(weight + channel * WIDTH + tap)
    tl.store(out + channel * length + at, total, mask=at < length)


@workload
def causal_convolution(device):
    x, out = torch.randn(2, 2 * tokens(device), 2048, device=device)
    weight = torch.randn(len(x), 1, 4, device=device)

    def run():
        stencil_kernel[2, len(x)](out, x, weight, 2048, 4, 1024)
        return out

    return Case(
        run,
        lambda: F.conv1d(x, weight, padding=3, groups=len(x))[:, :2048],
        (x,),
        tolerance=1e-3,
        moved=2 * x.nbytes,
    )
