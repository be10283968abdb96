"""Products and attention in other shapes than bench/workloads has, so that speed is shown to be the compiler's."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from harness import Case, pick, workload

CONFIGS = [
    triton.Config({"BM": bm, "BN": bn, "BK": bk}, num_stages=stages, num_warps=warps)
    for bm, bn, bk, stages, warps in [(128, 256, 64, 3, 8), (128, 128, 64, 4, 4), (64, 128, 32, 4, 4)]
]


@triton.autotune(CONFIGS, key=["m", "n", "k"])
@triton.jit
def strided_kernel(
    c,
    a,
    b,
    m,
    n,
    k,
    a_batch,
    a_m,
    a_k,
    b_batch,
    b_k,
    b_n,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
):
    batch = tl.program_id(2).to(tl.int64)
    rows, cols = tl.program_id(0) * BM + tl.arange(0, BM), tl.program_id(1) * BN + tl.arange(0, BN)
    inner = tl.arange(0, BK)
    a += batch * a_batch + rows[:, None] * a_m + inner[None, :] * a_k
    b += batch * b_batch + inner[:, None] * b_k + cols[None, :] * b_n
    acc = tl.zeros((BM, BN), tl.float32)
    for done in range(0, k, BK):
        left = tl.load(a, mask=(rows[:, None] < m) & (inner[None, :] < k - done), other=0.0)
        right = tl.load(b, mask=(inner[:, None] < k - done) & (cols[None, :] < n), other=0.0)
        acc += tl.dot(left, right)
        a += BK * a_k
        b += BK * b_k
    at = (batch * m + rows[:, None]) * n + cols[None, :]
    tl.store(c + at, acc, mask=(rows[:, None] < m) & (cols[None, :] < n))


def random(device, *shape):
    return torch.randn(shape, device=device, dtype=pick(device, cuda=torch.float16, cpu=torch.float32))


def product_case(run, a, b, c, peer=None):
    return Case(
        run,
        peer or (lambda: a @ b),
        (a, b),
        lambda: a.float() @ b.float(),
        3e-3,
        moved=a.nbytes + b.nbytes + c.nbytes,
        flops=2 * c.numel() * a.shape[-1],
    )


def strided(a, b):
    (batches, m, k), n = a.shape, b.shape[-1]
    c = torch.empty(batches, m, n, device=a.device, dtype=a.dtype)

    def run():
        strided_kernel[lambda meta: (triton.cdiv(m, meta["BM"]), triton.cdiv(n, meta["BN"]), batches)](
            c, a, b, m, n, k, *a.stride(), *b.stride()
        )
        return c

    return product_case(run, a, b, c)


@workload
def matmul_transposed(device):
    """The weight gradient of a linear layer: the left operand lies column by column."""
    m, n, k = pick(device, cuda=(4096, 2048, 8192), cpu=(1024, 512, 2048))
    return strided(random(device, 1, k, m).mT, random(device, 1, k, n))


@workload
def matmul_batched(device):
    batches, m, n, k = pick(device, cuda=(96, 1024, 1024, 256), cpu=(24, 256, 256, 128))
    return strided(random(device, batches, m, k), random(device, batches, n, k).mT)


@workload
def matmul_odd(device):
    m, n, k = pick(device, cuda=(3001, 4104, 2056), cpu=(777, 1031, 905))
    return strided(random(device, 1, m, k), random(device, 1, k, n))


@workload
def matmul_few_rows(device):
    """The tiles are mostly padding."""
    m, n, k = pick(device, cuda=(5, 16384, 4096), cpu=(5, 2048, 2048))
    return strided(random(device, 1, m, k), random(device, 1, k, n))


@triton.autotune(CONFIGS, key=["m", "n", "k"])
@triton.jit
def block_pointer_kernel(c, a, b, bias, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    row, col = tl.program_id(0) * BM, tl.program_id(1) * BN
    left = tl.make_block_ptr(a, (m, k), (k, 1), (row, 0), (BM, BK), (1, 0))
    right = tl.make_block_ptr(b, (k, n), (1, k), (0, col), (BK, BN), (0, 1))
    acc = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, k, BK):
        acc = tl.dot(tl.load(left, boundary_check=(0, 1)), tl.load(right, boundary_check=(0, 1)), acc)
        left, right = tl.advance(left, (0, BK)), tl.advance(right, (BK, 0))
    acc = tl.maximum(acc + tl.load(bias + col + tl.arange(0, BN))[None, :], 0.0)
    out = tl.make_block_ptr(c, (m, n), (n, 1), (row, col), (BM, BN), (1, 0))
    tl.store(out, acc.to(c.dtype.element_ty), boundary_check=(0, 1))


@workload
def matmul_block_pointers(device):
    """A linear layer with its bias and ReLU."""
    m, n, k = pick(device, cuda=(4096, 4096, 2048), cpu=(1024, 1024, 512))
    a, weight, bias, c = random(device, m, k), random(device, n, k), random(device, n), random(device, m, n)

    def run():
        block_pointer_kernel[lambda meta: (m // meta["BM"], n // meta["BN"])](c, a, weight, bias, m, n, k)
        return c

    return Case(
        run,
        lambda: F.linear(a, weight, bias).relu_(),
        (a, weight),
        lambda: F.linear(a.float(), weight.float(), bias.float()).relu_(),
        3e-3,
        moved=a.nbytes + weight.nbytes + c.nbytes,
        flops=2 * m * n * k,
    )


@triton.autotune(
    [triton.Config({"BN": bn}, num_stages=4, num_warps=4) for bn in (32, 64, 128)], key=["m", "n", "k"]
)
@triton.jit
def four_bit_kernel(c, a, packed, scales, m, n, k, BM: tl.constexpr, BK: tl.constexpr, BN: tl.constexpr):
    rows, cols = tl.program_id(1) * BM + tl.arange(0, BM), tl.program_id(0) * BN + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), tl.float32)
    for done in range(0, k, BK):
        inner = done + tl.arange(0, BK)
        words = tl.load(packed + (inner // 8)[:, None] * n + cols[None, :])
        levels = (words >> (inner % 8 * 4)[:, None] & 15) - 8
        weights = levels.to(a.dtype.element_ty) * tl.load(scales + done // BK * n + cols)[None, :]
        acc = tl.dot(tl.load(a + rows[:, None] * k + inner[None, :]), weights, acc)
    tl.store(c + rows[:, None] * n + cols[None, :], acc)


@workload
def matmul_four_bits(device):
    """Eight weights to a word and a scale for each 128. The peer multiplies weights that are already unpacked."""
    (m, n, k), group = pick(device, cuda=(64, 14336, 4096), cpu=(64, 2048, 2048)), 128
    levels = torch.randint(16, (k // 8, 8, n), device=device)
    packed = (levels << torch.arange(0, 32, 4, device=device)[:, None]).sum(1).int()
    a, scales, c = random(device, m, k), random(device, k // group, n), random(device, m, n)
    weights = (levels.view(k, n) - 8).to(a.dtype) * scales.repeat_interleave(group, 0)

    def run():
        four_bit_kernel[lambda meta: (n // meta["BN"], 1)](c, a, packed, scales, m, n, k, m, group)
        return c

    return Case(
        run,
        lambda: a @ weights,
        (a,),
        lambda: a.float() @ weights.float(),
        3e-3,
        moved=a.nbytes + packed.nbytes + c.nbytes,
        flops=2 * m * n * k,
    )


@triton.jit
def paged_kernel(
    out,
    q,
    k,
    v,
    pages,
    lengths,
    scale,
    max_pages,
    HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    PAGE: tl.constexpr,
    D: tl.constexpr,
):
    sequence, head = tl.program_id(0), tl.program_id(1)
    members, slots, channels = tl.arange(0, 16), tl.arange(0, PAGE), tl.arange(0, D)
    at = ((sequence * HEADS + head) * GROUP + members[:, None]) * D + channels[None, :]
    queries = tl.load(q + at, mask=members[:, None] < GROUP, other=0.0)
    length = tl.load(lengths + sequence)
    acc, top, total = (
        tl.zeros((16, D), tl.float32),
        tl.full((16,), float("-inf"), tl.float32),
        tl.zeros((16,), tl.float32),
    )
    for page in range(tl.cdiv(length, PAGE)):
        first = (tl.load(pages + sequence * max_pages + page) * HEADS + head) * PAGE
        cached = (first + slots[:, None]) * D + channels[None, :]
        scores = tl.dot(queries, tl.load(k + cached).T) * scale
        scores = tl.where(page * PAGE + slots[None, :] < length, scores, float("-inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, shrink = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        total = total * shrink + tl.sum(weights, 1)
        acc = tl.dot(weights.to(queries.dtype), tl.load(v + cached), acc * shrink[:, None])
        top = new_top
    tl.store(out + at, acc / total[:, None], mask=members[:, None] < GROUP)


@workload
def attention_paged(device):
    """One step of decoding over a cache in shuffled pages. The peer gathers the pages first."""
    (sequences, length), heads, group, page, d = pick(device, cuda=(64, 2040), cpu=(8, 1000)), 8, 4, 64, 128
    per_sequence = triton.cdiv(length, page)
    pages = torch.randperm(sequences * per_sequence, device=device).view(sequences, -1)
    lengths = torch.full((sequences,), length, device=device, dtype=torch.int32)
    q, out = random(device, sequences, heads, group, d), random(device, sequences, heads, group, d)
    k, v = random(device, pages.numel(), heads, page, d), random(device, pages.numel(), heads, page, d)

    def run():
        paged_kernel[sequences, heads](
            out, q, k, v, pages, lengths, d**-0.5, per_sequence, heads, group, page, d
        )
        return out

    def peer():
        keys, values = (cache[pages].transpose(1, 2).flatten(2, 3)[:, :, :length] for cache in (k, v))
        return F.scaled_dot_product_attention(q, keys, values)

    return Case(run, peer, (q, k, v), tolerance=2e-3, moved=k.nbytes + v.nbytes)
