"""The kernels of one transformer block. CMakeLists.txt builds them ahead of time."""

import triton
import triton.language as tl


@triton.jit
def layer_norm(out, x, width, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    inside = lanes < width
    at = tl.program_id(0) * width + lanes
    values = tl.load(x + at, inside, other=0.0)
    centred = tl.where(inside, values - tl.sum(values) / width, 0.0)
    tl.store(out + at, centred * tl.rsqrt(tl.sum(centred * centred) / width + 1e-5), inside)


@triton.jit
def linear(out, x, weights, residual, m, n, k, GELU: tl.constexpr, TILE: tl.constexpr):
    """out = x @ weights, then GELU if asked for, then plus `residual` unless that is None."""
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, TILE):
        inner = start + tl.arange(0, TILE)
        left = tl.load(x + rows * k + inner[None, :], (rows < m) & (inner[None, :] < k), other=0.0)
        right = tl.load(
            weights + inner[:, None] * n + columns, (inner[:, None] < k) & (columns < n), other=0.0
        )
        total = tl.dot(left, right, total)
    inside = (rows < m) & (columns < n)
    if GELU:
        total = 0.5 * total * (1 + tl.erf(total * 0.7071067811865476))
    if residual is not None:
        total += tl.load(residual + rows * n + columns, inside)
    tl.store(out + rows * n + columns, total, inside)


@triton.jit
def attention(out, qkv, length, heads, scale, HEAD: tl.constexpr, TILE: tl.constexpr):
    """Causal attention. A row of `qkv` holds every head's query, then their keys, then their values."""
    width = heads * HEAD
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    lanes = tl.program_id(1) * HEAD + tl.arange(0, HEAD)[None, :]
    queries = tl.load(qkv + rows * 3 * width + lanes, rows < length, other=0.0) * scale
    highest = tl.full((TILE, 1), -float("inf"), tl.float32)
    weight = tl.zeros((TILE, 1), tl.float32)
    total = tl.zeros((TILE, HEAD), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * TILE, TILE):
        seen = start + tl.arange(0, TILE)
        keys = qkv + seen[:, None] * 3 * width + width + lanes
        scores = tl.dot(queries, tl.trans(tl.load(keys, seen[:, None] < length, other=0.0)))
        scores = tl.where(seen[None, :] <= rows, scores, -float("inf"))
        higher = tl.maximum(highest, tl.max(scores, 1, keep_dims=True))
        powers, fade = tl.exp(scores - higher), tl.exp(highest - higher)
        total = tl.dot(powers, tl.load(keys + width, seen[:, None] < length, other=0.0), total * fade)
        weight = weight * fade + tl.sum(powers, 1, keep_dims=True)
        highest = higher
    tl.store(out + rows * width + lanes, total / weight, rows < length)
