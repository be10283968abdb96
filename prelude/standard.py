"""`triton.language.standard`: reductions, scans, sorting and small conveniences, over the core built-ins."""

from . import core, ir, math


@constexpr_function
def _log2(n):
    power = 0
    while n > 1:
        n = n >> 1
        power += 1
    return power


@constexpr_function
def _is_power_of_two(n):
    return n != 0 and n & (n - 1) == 0


def _axis_of(x, axis):
    """`axis` counted from the front; None is the last."""
    rank = len(x.shape)
    if axis is None:
        axis = rank - 1
    assert axis >= -rank and axis < rank, f"axis {axis} is out of range for a tile of rank {rank}"
    return axis % rank


def _resized(shape, axis, extent):
    return [extent if i == axis else shape[i] for i in range(len(shape))]


def _positions(x, axis):
    """0, 1, 2... along `axis`, ready to broadcast against x."""
    extent = x.shape[axis]
    return core.reshape(core.arange(0, extent), _resized([1] * len(x.shape), axis, extent))


# ---- Creation, indices and shapes ----


def zeros(shape, dtype):
    return core.full(shape, 0, dtype)


def zeros_like(input):
    return core.full(input.shape, 0, input.dtype)


def cdiv(x, div):
    return (x + (div - 1)) // div


def swizzle2d(i, j, size_i, size_j, size_g):
    """Where cell (i, j) goes when each band of `size_g` rows is numbered down its columns."""
    cell = i * size_j + j
    band_cells = size_g * size_j
    top = cell // band_cells * size_g
    height = core.minimum(size_i - top, size_g)
    within = cell % band_cells
    return top + within % height, within // height


def ravel(x, can_reorder=False):
    return core.reshape(x, [x.numel], can_reorder=can_reorder)


def interleave(a, b):
    pairs = core.join(a, b)
    if len(pairs.shape) == 1:
        return pairs
    last = len(pairs.shape) - 2
    return core.reshape(pairs, _resized(pairs.shape[:-1], last, 2 * pairs.shape[last]))


def flip(x, dim=None):
    axis = _axis_of(x, dim)
    return core.gather(x, core.broadcast_to(_positions(x, axis) ^ (x.shape[axis] - 1), x.shape), axis)


# ---- Sums and products ----


def _sum_combine(a, b):
    return a + b


def _prod_combine(a, b):
    return a * b


def _xor_combine(a, b):
    return a ^ b


def _or_combine(a, b):
    return a | b


def _without_bfloat16(x):
    return x.to(core.float32) if x.dtype.is_bf16() else x


def _widened(x):
    """x in float32 or int32, if it is narrower."""
    if x.dtype.primitive_bitwidth >= 32:
        return x
    return x.to(core.float32 if x.dtype.is_floating() else core.int32)


def _terms(x, dtype):
    """x in the type of its sum."""
    if dtype is not None:
        return x.to(dtype)
    if x.dtype.is_int() and x.dtype.primitive_bitwidth < 32:
        return x.to(core.int32 if x.dtype.is_int_signed() else core.uint32)
    return x


def _accumulating(x):
    """Narrow floats accumulate in float32, and round once."""
    return _widened(x) if x.dtype.is_floating() else x


def sum(input, axis=None, keep_dims=False, dtype=None):
    terms = _terms(core.to_tensor(input), dtype)
    return core.reduce(_accumulating(terms), axis, _sum_combine, keep_dims=keep_dims).to(terms.dtype)


def cumsum(input, axis=0, reverse=False, dtype=None):
    terms = _terms(_without_bfloat16(input), dtype)
    return core.associative_scan(_accumulating(terms), axis, _sum_combine, reverse).to(terms.dtype)


def cumprod(input, axis=0, reverse=False):
    factors = _without_bfloat16(input)
    return core.associative_scan(_accumulating(factors), axis, _prod_combine, reverse).to(factors.dtype)


def xor_sum(input, axis=None, keep_dims=False):
    assert input.dtype.is_int(), "xor_sum only supported for integers"
    return core.reduce(input, axis, _xor_combine, keep_dims=keep_dims)


def reduce_or(input, axis, keep_dims=False):
    assert input.dtype.is_int(), "reduce_or only supported for integers"
    return core.reduce(input, axis, _or_combine, keep_dims=keep_dims)


# ---- Extremes ----


def _elementwise_max(a, b):
    return ir.max(a, b)


def _elementwise_min(a, b):
    return ir.min(a, b)


def _extreme(x, axis, combine, with_index, keep_dims):
    """The best value along `axis`, and on request the lowest index that holds it (0 among NaNs alone).

    The index is a second plain reduction, which vectorises where a reduction over pairs would not."""
    x = core.to_tensor(x)
    if not with_index:
        return core.reduce(_widened(x), axis, combine, keep_dims=keep_dims)
    if axis is None:
        best, index = _extreme(ravel(x), 0, combine, True, False)
        if keep_dims:
            return core.broadcast_to(best, [1] * len(x.shape)), core.broadcast_to(index, [1] * len(x.shape))
        return best, index
    axis = _axis_of(x, axis)
    extent = x.shape[axis]
    values = _widened(x)
    best = core.reduce(values, axis, combine, keep_dims=keep_dims)
    holds_best = values == (best if keep_dims else core.expand_dims(best, axis))
    index = core.reduce(
        core.where(holds_best, _positions(x, axis), extent), axis, _elementwise_min, keep_dims=keep_dims
    )
    return best.to(_without_bfloat16(x).dtype), index & (extent - 1)


def max(input, axis=None, return_indices=False, return_indices_tie_break_left=True, keep_dims=False):
    return _extreme(input, axis, _elementwise_max, return_indices, keep_dims)


def min(input, axis=None, return_indices=False, return_indices_tie_break_left=True, keep_dims=False):
    return _extreme(input, axis, _elementwise_min, return_indices, keep_dims)


def argmax(input, axis, tie_break_left=True, keep_dims=False):
    return _extreme(input, axis, _elementwise_max, True, keep_dims)[1]


def argmin(input, axis, tie_break_left=True, keep_dims=False):
    return _extreme(input, axis, _elementwise_min, True, keep_dims)[1]


# ---- Activations ----


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def softmax(x, dim=None, keep_dims=False, ieee_rounding=False):
    axis = 0 if dim is None else dim
    weights = math.exp(x - max(x, axis, keep_dims=True))
    return math.fdiv(weights, sum(weights, axis, keep_dims=True), ieee_rounding)


# ---- Sorting ----
#
# A bitonic network over integer keys in a flat tile. Neighbours along the sorted axis lie `step` apart
# there, so each comparator pairs two positions that differ in one bit, whichever axis it is.


def _mirror_negatives(bits):
    """Between a float's bits and an integer that is ordered as the float is; its own inverse."""
    width = bits.dtype.primitive_bitwidth
    return bits ^ ((bits >> (width - 1)) & ((1 << (width - 1)) - 1))


def _keys(x):
    """NaNs rank above every number."""
    values = ravel(_widened(x))
    if values.dtype.is_int():
        return values
    integer = core.int64 if values.dtype.is_fp64() else core.int32
    highest = (1 << (integer.primitive_bitwidth - 1)) - 1
    return core.where(values != values, highest, _mirror_negatives(values.to(integer, bitcast=True)))


def _from_keys(keys, dtype, shape):
    if dtype.is_floating():
        keys = _mirror_negatives(keys).to(core.float64 if dtype.is_fp64() else core.float32, bitcast=True)
    return core.reshape(keys.to(dtype), shape)


def _pairs(keys, distance):
    return core.reshape(keys, [keys.numel // (2 * distance), 2, distance])


def _partners(keys, distance):
    """keys[i ^ distance]. A reduction over two elements costs a GPU one shuffle at most."""
    if ir.is_gpu():
        pairs = _pairs(keys, distance)
        return ravel(pairs ^ xor_sum(pairs, 1, keep_dims=True))
    return core.gather(keys, core.arange(0, keys.numel) ^ distance, 0)


def _merge_runs(keys, step, run, extent, descending):
    """Sorts each bitonic run.

    Runs shorter than the axis go up and down in turn, so that each two are bitonic."""
    position = core.arange(0, keys.numel)
    falls = descending if run == extent else position & (run * step) != 0
    # A GPU must know each distance. On a CPU a loop is as fast, and far less code.
    for level in range(_log2(run)) if ir.is_gpu() else core.range(_log2(run)):
        distance = run * step // 2 >> level
        partners = _partners(keys, distance)
        takes_larger = (position & distance != 0) != falls
        keys = core.where(takes_larger, ir.max(keys, partners), ir.min(keys, partners))
    return keys


def _step_along(x, axis):
    step = 1
    for extent in x.shape[axis + 1 :]:
        step *= extent
    return step


def sort_impl(x, k=None, dim=None, descending=False):
    """The first `k` of x once it is sorted along `dim`."""
    axis = _axis_of(x, dim)
    step, extent = _step_along(x, axis), x.shape[axis]
    k = extent if k is None else k
    assert _is_power_of_two(k) and k <= extent, (
        f"k must be a power of two no greater than {extent}, but is {k}"
    )
    descending = descending != 0
    dtype = x.dtype if k == extent else _widened(x).dtype
    keys = _keys(x)
    for level in range(_log2(k)):
        keys = _merge_runs(keys, step, 2 << level, extent, descending)
    while extent > k:
        # The winners between a rising and a falling run are the best k of both, and are bitonic.
        keys = ravel(
            core.reduce(_pairs(keys, k * step), 1, _elementwise_max if descending else _elementwise_min)
        )
        extent = extent // 2
        keys = _merge_runs(keys, step, k, extent, descending)
    return _from_keys(keys, dtype, _resized(x.shape, axis, k))


def sort(x, dim=None, descending=False):
    return sort_impl(x, None, dim, descending)


def topk(x, k, dim=None, descending=True):
    return sort_impl(x, k, dim, descending)


def bitonic_merge(x, dim=None, descending=False):
    axis = _axis_of(x, dim)
    keys = _merge_runs(_keys(x), _step_along(x, axis), x.shape[axis], x.shape[axis], descending != 0)
    return _from_keys(keys, x.dtype, x.shape)
