"""`triton.language.random`: the counter-based generator Philox 4x32 and 4x64, giving Triton's bits
exactly."""

from . import core, ir, math

N_ROUNDS_DEFAULT = 10

# The generator's two multipliers, then the two steps of its key.
_PHILOX_32 = (0xD2511F53, 0xCD9E8D57, 0x9E3779B9, 0xBB67AE85)
_PHILOX_64 = (0xD2E7470EE14C6C93, 0xCA5A826395121157, 0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B)


def philox_impl(c0, c1, c2, c3, k0, k1, n_rounds=N_ROUNDS_DEFAULT):
    assert c0.dtype == core.uint32 or c0.dtype == core.uint64, (
        "philox_impl takes counters of uint32 or uint64"
    )
    first, second, step0, step1 = _PHILOX_32 if c0.dtype == core.uint32 else _PHILOX_64
    k0, k1 = core.cast(k0, c0.dtype), core.cast(k1, c0.dtype)
    for _ in range(n_rounds):
        c0, c1, c2, c3 = (
            ir.mul_high(c2, second) ^ c1 ^ k0,
            c2 * second,
            ir.mul_high(c0, first) ^ c3 ^ k1,
            c0 * first,
        )
        k0, k1 = k0 + step0, k1 + step1
    return c0, c1, c2, c3


def philox(seed, c0, c1, c2, c3, n_rounds=N_ROUNDS_DEFAULT):
    seed = core.to_tensor(seed)
    width = core.to_tensor(c0).dtype.primitive_bitwidth
    assert seed.dtype.is_int(), f"a seed must be an integer, but this is {seed.dtype}"
    assert width == 32 or width == 64, "philox takes counters of 32 or 64 bits"
    word = core.uint32 if width == 32 else core.uint64
    key = seed.to(core.uint64)
    c0, c1, c2, c3 = [core.to_tensor(counter).to(word, bitcast=True) for counter in (c0, c1, c2, c3)]
    return philox_impl(c0, c1, c2, c3, key, key >> 32 if width == 32 else 0, n_rounds)


def randint4x(seed, offset, n_rounds=N_ROUNDS_DEFAULT):
    offset = core.to_tensor(offset)
    zero = core.full(offset.shape, 0, core.uint32)
    high = (offset >> 32).to(core.uint32) if offset.dtype.primitive_bitwidth > 32 else zero
    return philox(seed, offset.to(core.uint32), high, zero, zero, n_rounds)


def randint(seed, offset, n_rounds=N_ROUNDS_DEFAULT):
    return randint4x(seed, offset, n_rounds)[0]


def uint_to_uniform_float(x):
    """A float32 in [0, 1). The scale is a little below 2^(1 - width), so that rounding never reaches 1."""
    width = x.dtype.primitive_bitwidth
    assert x.dtype.is_int() and width >= 32, "uint_to_uniform_float takes integers of 32 or 64 bits"
    signed = x.to(core.int32 if width == 32 else core.int64, bitcast=True)
    scale = 2.0**-31 - 2.0**-55 if width == 32 else 2.0**-63 - 2.0**-86
    return (signed ^ (signed >> (width - 1))).to(core.float32) * scale


def rand(seed, offset, n_rounds=N_ROUNDS_DEFAULT):
    return uint_to_uniform_float(randint(seed, offset, n_rounds))


def rand4x(seed, offsets, n_rounds=N_ROUNDS_DEFAULT):
    return [uint_to_uniform_float(word) for word in randint4x(seed, offsets, n_rounds)]


def pair_uniform_to_normal(u1, u2):
    """The Box-Muller transform."""
    radius = math.sqrt(-2.0 * math.log(core.maximum(u1, 1e-7)))
    angle = u2 * 6.283185307179586
    return radius * math.cos(angle), radius * math.sin(angle)


def randn4x(seed, offset, n_rounds=N_ROUNDS_DEFAULT):
    u1, u2, u3, u4 = rand4x(seed, offset, n_rounds)
    return pair_uniform_to_normal(u1, u2) + pair_uniform_to_normal(u3, u4)


def randn(seed, offset, n_rounds=N_ROUNDS_DEFAULT):
    u1, u2, _, _ = rand4x(seed, offset, n_rounds)
    return pair_uniform_to_normal(u1, u2)[0]
