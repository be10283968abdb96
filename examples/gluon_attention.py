"""Attention's forward pass in Gluon, for Hopper. On CPU tensors it runs in the simulator.

    python -m tilec examples/gluon_attention.py

A program takes 128 queries. One warp fetches blocks of keys and values with TMA. Two warpgroups take 64
queries each and go at their own pace, so the tensor cores work for one while the other takes exponentials.
A warpgroup starts one block's scores together with the product of the block before it with its values.
"""

import math

import torch
from gluon_ring import describe, make_ring
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.hopper import tma

QUERIES, KEYS = gl.constexpr(64), gl.constexpr(128)  # for one warpgroup, and in one block


@gluon.jit
def fetch(rings, tensors, query_row, head_row, block_count):
    q_ring, k_ring, v_ring = rings
    q, k, v = tensors
    for half in gl.static_range(2):
        q_ring.fetch(gl.to_tensor(half), q, [query_row + half * QUERIES, 0])
    row = head_row + (block_count - 1) * KEYS  # backwards, so that only the first block needs a mask
    k_ring.fetch(gl.to_tensor(0), k, [row, 0])
    for n in range(1, block_count):
        k_ring.fetch(n, k, [row - n * KEYS, 0])
        v_ring.fetch(n - 1, v, [row - (n - 1) * KEYS, 0])
    v_ring.fetch(block_count - 1, v, [head_row, 0])


@gluon.jit
def start_scores(queries, keys):
    layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, KEYS, 16])
    unused = gl.zeros([QUERIES, KEYS], gl.float32, layout)
    return hopper.warpgroup_mma(queries, keys.permute([1, 0]), unused, use_acc=False, is_async=True)


@gluon.jit
def start_weighing(weights, values, total):
    operand = gl.convert_layout(weights, gl.DotOperandLayout(0, total.type.layout, 2))
    return hopper.warpgroup_mma(operand, values, total, is_async=True)


@gluon.jit
def along_rows(vector, matrix):
    return gl.convert_layout(vector, gl.SliceLayout(1, matrix.type.layout), assert_trivial=True)[:, None]


@gluon.jit
def attend(rings, out, query_row, block_count, scale, HALF: gl.constexpr, CAUSAL: gl.constexpr):
    q_ring, k_ring, v_ring = rings
    WIDTH: gl.constexpr = out.block_type.shape[1]
    queries = q_ring.take(gl.to_tensor(HALF))
    scores = hopper.warpgroup_mma_wait(0, deps=[start_scores(queries, k_ring.take(gl.to_tensor(0)))])
    k_ring.release(gl.to_tensor(0))
    if CAUSAL:
        rows = HALF * QUERIES + gl.arange(0, QUERIES, gl.SliceLayout(1, scores.type.layout))
        columns = gl.arange(0, KEYS, gl.SliceLayout(0, scores.type.layout))
        scores = gl.where(columns[None, :] <= rows[:, None], scores, -float("inf"))
    top = gl.max(scores, 1) * scale
    scores = gl.exp2(scores * scale - top[:, None])
    mass = gl.sum(scores, 1)
    weights = scores.to(out.dtype)
    total = gl.zeros([QUERIES, WIDTH], gl.float32, gl.NVMMADistributedLayout([3, 0], [4, 1], [16, WIDTH, 16]))

    for n in range(1, block_count):
        scoring = start_scores(queries, k_ring.take(n))
        weighing = start_weighing(weights, v_ring.take(n - 1), total)
        scores = hopper.warpgroup_mma_wait(1, deps=[scoring])
        new_top = gl.maximum(top, gl.max(scores, 1) * scale)
        total, _ = hopper.warpgroup_mma_wait(0, deps=[weighing, weights])
        k_ring.release(n)  # side by side, two releases need one barrier
        v_ring.release(n - 1)
        scores = gl.exp2(scores * scale - new_top[:, None])
        shrink = gl.exp2(top - new_top)
        top, mass = new_top, mass * shrink + gl.sum(scores, 1)
        total *= along_rows(shrink, total)
        weights = scores.to(out.dtype)

    total = hopper.warpgroup_mma_wait(0, deps=[start_weighing(weights, v_ring.take(block_count - 1), total)])
    queries.store(
        (total * along_rows(1 / mass, total)).to(out.dtype)
    )  # they have served, so the result leaves from there
    hopper.fence_async_shared()
    tma.async_copy_shared_to_global(out, [query_row + HALF * QUERIES, 0], queries)
    tma.store_wait(0)


@gluon.jit
def attention_kernel(q, k, v, out, length, scale, CAUSAL: gl.constexpr):
    block = gl.num_programs(0) - 1 - gl.program_id(0)  # the longest go first
    head_row = gl.program_id(1) * length
    query_row = head_row + block * 2 * QUERIES
    block_count = block + 1 if CAUSAL else length // KEYS
    rings = make_ring(q, 2, 1), make_ring(k, 2, 2), make_ring(v, 2, 2)
    hopper.fence_async_shared()
    gl.warp_specialize(
        [
            (attend, (rings, out, query_row, block_count, scale, 0, CAUSAL)),
            (attend, (rings, out, query_row, block_count, scale, 1, CAUSAL)),
            (fetch, (rings, (q, k, v), query_row, head_row, block_count)),
        ],
        [4, 1],
        [232, 40],
    )


def attention(q, k, v, causal=False):
    """For contiguous 16-bit tensors of [..., length, 64 or 128], whose length is a multiple of 128."""
    length, width = q.shape[-2:]
    assert length % KEYS.value == 0 and width in (64, 128)
    out = torch.empty_like(q)
    heights = QUERIES.value, KEYS.value, KEYS.value, QUERIES.value
    descriptors = [describe(x.view(-1, width), [height, width]) for x, height in zip((q, k, v, out), heights)]
    grid = length // KEYS.value, q.numel() // (length * width)
    attention_kernel[grid](*descriptors, length, math.log2(math.e) / math.sqrt(width), causal)
    return out


if __name__ == "__main__":
    device, shape = ("cuda", (1, 16, 2048, 128)) if torch.cuda.is_available() else ("cpu", (1, 1, 384, 64))
    q, k, v = torch.randn(3, *shape, device=device).half()
    for causal in (False, True):
        expected = torch.nn.functional.scaled_dot_product_attention(
            q.float(), k.float(), v.float(), is_causal=causal
        )
        torch.testing.assert_close(attention(q, k, v, causal).float(), expected, rtol=2e-3, atol=2e-3)
    print(f"Attention over {shape} is right on {device}.")
