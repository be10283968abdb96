"""The small names of `triton.language.core` that need no op of their own."""

from . import core, gluon_ir, ir, libdevice, ptx

TRITON_MAX_TENSOR_NUMEL = 1 << 20
pi32_t = core.pointer_type(core.int32)


class PropagateNan:
    NONE = 0
    ALL = 0xFFFF


class constexpr_type:
    value: object


@constexpr_function
def condition(arg1, disable_licm=False):
    return arg1


def add(x, y, sanitize_overflow=True):
    return x + y


def sub(x, y, sanitize_overflow=True):
    return x - y


def mul(x, y, sanitize_overflow=True):
    return x * y


def logical_and(input, other):
    return core.to_tensor(input) and core.to_tensor(other)


def logical_or(input, other):
    return core.to_tensor(input) or core.to_tensor(other)


def clamp(x, min, max, propagate_nan=PropagateNan.NONE):
    clamped = core.minimum(core.maximum(x, min, propagate_nan), max, propagate_nan)
    assert clamped.dtype.is_floating(), f"clamp takes floats, but got {clamped.dtype}"
    return clamped


def cat(input, other, can_reorder=False, dim=0):
    assert input.shape == other.shape, f"the shapes must be equal, but are {input.shape} and {other.shape}"
    rank = len(input.shape)
    assert -rank <= dim < rank, f"invalid axis {dim} for {rank} dimensions"
    axis = dim % rank
    stacked = core.permute(core.join(input, other), [*range(axis), rank, *range(axis, rank)])
    return core.reshape(stacked, [*input.shape[:axis], 2 * input.shape[axis], *input.shape[axis + 1 :]])


def squeeze(x, dim):
    assert x.shape[dim] == 1, f"axis {dim} must have one element, but the shape is {x.shape}"
    return core.reshape(x, [extent for axis, extent in enumerate(x.shape) if axis != dim % len(x.shape)])


def unsqueeze(x, dim):
    return core.expand_dims(x, dim)


def extern_elementwise(lib_name, lib_path, args, arg_type_symbol_dict, is_pure):
    """tilec links no bitcode, but knows libdevice's functions by their symbols, such as __nv_tanhf."""
    args = [core.to_tensor(operand) for operand in args]
    symbol, dtype = arg_type_symbol_dict[[operand.dtype for operand in args]]
    for name in (symbol[len("__nv_") :], symbol[len("__nv_") : -1] if symbol.endswith("f") else ""):
        if symbol.startswith("__nv_") and name and hasattr(libdevice, name):
            return getattr(libdevice, name)(*args).to(dtype)
    raise NotImplementedError(f"'{symbol}' is not in libdevice, and tilec links no other library")


# ---- Several elements at a time ----


def _broadcast_all(operands):
    widest = core.to_tensor(operands[0])
    for operand in operands:
        widest, _ = core.broadcast(widest, operand)
    return [core.broadcast(widest, operand)[1] for operand in operands]


def _deal(x, count):
    """x's elements, flat, dealt out in turn to `count` tensors. Too few elements are repeated."""
    if count == 1:
        return [x]
    if x.numel == 1:
        return [core.reshape(gluon_ir.unplace(x), [1])] * count
    even, odd = core.split(core.reshape(gluon_ir.unplace(x), [x.numel // 2, 2]))
    return [hand for pair in zip(_deal(even, count // 2), _deal(odd, count // 2)) for hand in pair]


def _collect(hands, like):
    """The inverse of `_deal`, in the shape and layout of `like`."""
    return core.broadcast(core.reshape(gluon_ir.unplace(_interleave(hands[: like.numel])), like.shape), like)[
        0
    ]


def _interleave(hands):
    if len(hands) == 1:
        return hands[0]
    pairs = core.join(_interleave(hands[0::2]), _interleave(hands[1::2]))
    return core.reshape(pairs, [pairs.numel])


def map_elementwise(scalar_fn, *args, pack=1):
    if pack == 1:
        return core._map_elements(scalar_fn, args)
    assert pack > 0 and pack & (pack - 1) == 0, f"'pack' must be a power of 2, but is {pack}"
    args = _broadcast_all(args)
    hands = core._map_elements(scalar_fn, [hand for operand in args for hand in _deal(operand, pack)])
    results = [_collect(hands[first : first + pack], args[0]) for first in range(0, len(hands), pack)]
    return results[0] if len(results) == 1 else results


def _elements_per_register(dtype, pack):
    return 1 if dtype.is_ptr() else min(max(32 // max(dtype.primitive_bitwidth, 8), 1), pack)


def _translate_ptx(asm, constraints, args, dtypes, pack):
    """A run of the text gets `pack` elements of each operand, narrow ones several to a register."""
    args = _broadcast_all(args) if args else []
    inputs = []
    for operand in args:
        hands, step = _deal(operand, pack), _elements_per_register(operand.dtype, pack)
        inputs += [ptx.packed(hands[first : first + step]) for first in range(0, pack, step)]
    counts = [pack // _elements_per_register(dtype, pack) for dtype in dtypes]
    outputs = ptx.run(asm, constraints, sum(counts), inputs)
    outputs = _broadcast_all([*outputs, *inputs])
    results = []
    for dtype, count in zip(dtypes, counts):
        hands = [hand for word in outputs[:count] for hand in ptx.unpacked(word, dtype, pack // count)]
        results += [_collect(hands, args[0]) if args else hands[0]]
        outputs = outputs[count:]
    return results


def inline_asm_elementwise(asm, constraints, args, dtype, is_pure, pack):
    assert pack > 0 and pack & (pack - 1) == 0, f"'pack' must be a power of 2, but is {pack}"
    dtypes = dtype if isinstance(dtype, tuple) else [dtype]
    if ir.keeps_ptx():
        results = ir.assembly(asm, constraints, args, dtypes, is_pure, pack)
    else:
        results = _translate_ptx(asm, constraints, args, dtypes, pack)
    return results if isinstance(dtype, tuple) else results[0]


# ---- float8e4b15 ----


def _convert_float8e4b15(x, dtype, toward_zero):
    """It has float16's bias, no infinity and no NaN: its bits are float16's, less the exponent's highest."""
    if x.dtype.is_fp8e4b15():
        bits = x.to(core.uint8, bitcast=True).to(core.uint16)
        return ((bits & 0x80) << 8 | (bits & 0x7F) << 7).to(core.float16, bitcast=True).to(dtype)
    wide = x.to(core.float32)
    half = core.minimum(ir.abs(wide), 1.75).to(core.float16, fp_downcast_rounding="rtz")
    bits = half.to(core.uint16, bitcast=True)
    if not toward_zero:
        is_inexact = half.to(core.float32) != core.minimum(ir.abs(wide), 1.75)
        bits += 0x3F + ((bits >> 7 & 1) | is_inexact)
    sign = (wide.to(core.uint32, bitcast=True) >> 24 & 0x80).to(core.uint8)
    return ((bits >> 7).to(core.uint8) | sign).to(dtype, bitcast=True)
