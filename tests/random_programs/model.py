"""Runs a kernel as plain Python over NumPy. It says what the result must be, or that there is no one result.

Since it shares nothing with tilec, it also judges the front end and the folder, which all back ends share. And
since it refuses what is undefined, the generator and the shrinker may be careless."""

import itertools
import warnings
from types import SimpleNamespace

import ml_dtypes
import numpy as np
from memory import COMBINE, BlockPointer, Descriptor, Memory, Pointer
from program import DTYPES, is_float
from tiles import Tile, Undefined, convert, data_of, require, require_exact

MAX_ITERATIONS = 2000


def same_type(function):
    def apply(first, second):
        require(isinstance(first, Tile) and isinstance(second, Tile), "a literal that would be promoted")
        return Tile(function(first.data, data_of(second, first.dtype)))

    return apply


def quiet(data):
    """Whether a minimum or maximum passes over a signalling NaN is up to the hardware."""
    if is_float(data.dtype) and (nans := data[data != data]).size > 0:
        quiet_bit = 1 << (ml_dtypes.finfo(data.dtype).nmant - 1)
        require((nans.view(f"u{data.itemsize}") & quiet_bit).all(), "a signalling NaN")
    return data


def where(condition, left, right):
    condition = data_of(condition, DTYPES["int1"])
    if isinstance(left, Pointer):
        require(left.memory is right.memory, "pointers into two allocations")
        return Pointer(
            left.memory, max(left.origin, right.origin), np.where(condition, left.places, right.places)
        )
    dtype = (left if isinstance(left, Tile) else right).dtype
    return Tile(np.where(condition, data_of(left, dtype), data_of(right, dtype)))


def canonical(x):
    """As the kernels' own function of this name: the same number, with only one pattern of bits."""
    result = where(x != x, 1, x + 0)
    result.is_canonical = True
    return result


def widened(data):
    """Reductions work in at least 32 bits."""
    return (
        data if data.itemsize >= 4 else convert(data, DTYPES["float32" if is_float(data.dtype) else "int32"])
    )


def total(x, axis=None, keep_dims=False):
    data = widened(x.data)
    require_exact(abs(data.astype(float)).sum(axis), [data], data.dtype)
    result = data.sum(axis, data.dtype, keepdims=keep_dims)
    return Tile(result.astype(x.dtype) if is_float(x.dtype) else result)


def reduction(function):
    return lambda x, axis=None, keep_dims=False: Tile(
        function(widened(quiet(x.data)), axis, keepdims=keep_dims)
    )


def position(function):
    def find(x, axis, keep_dims=False):
        require((x.data == x.data).all(), "the place of a NaN")
        return Tile(function(widened(x.data), axis, keepdims=keep_dims).astype(np.int32))

    return find


def cumsum(x, axis=0, reverse=False):
    require_exact(abs(x.data.astype(float)).sum(axis), [x.data], x.dtype)
    turn = (lambda data: np.flip(data, axis)) if reverse else (lambda data: data)
    return Tile(turn(np.cumsum(turn(widened(x.data)), axis, widened(x.data).dtype)))


def scan(tiles, axis, combine, reverse=False):
    """By doubling, so that `combine` sees whole tiles."""
    require(len({tile.shape for tile in tiles}) == 1, "tiles of different shapes")
    step = -1 if reverse else 1
    parts = [np.moveaxis(tile.data, axis, 0)[::step] for tile in tiles]
    for distance in (1 << i for i in range((len(parts[0]) - 1).bit_length())):
        joined = combine(*(Tile(p[:-distance]) for p in parts), *(Tile(p[distance:]) for p in parts))
        parts = [np.concatenate([p[:distance], data_of(j, p.dtype)]) for p, j in zip(parts, joined)]
    return [Tile(np.moveaxis(part[::step], 0, axis)) for part in parts]


def dot(a, b, acc=None, out_dtype=None, input_precision=None):
    require(a.dtype == b.dtype and len(a.shape) == len(b.shape) >= 2, "a product of unlike tiles")
    dtype = out_dtype or widened(a.data).dtype
    left, right = a.data.astype(float), b.data.astype(float)
    start = 0 if acc is None else data_of(acc, dtype).astype(float)
    require(max(abs(left).max(), abs(right).max()) <= 256, "a factor that tensor cores would round")
    tightest = DTYPES["float16"] if is_float(a.dtype) and a.dtype.itemsize == 1 else dtype
    magnitudes = abs(left) @ abs(right) + abs(start)
    require_exact(magnitudes, [left, right, np.asarray(start)], tightest)
    return Tile((left @ right + start).astype(np.int64).astype(dtype), magnitudes)


def gather(x, index, axis):
    require(((index.data >= 0) & (index.data < x.shape[axis])).all(), "a gather out of bounds")
    return Tile(np.take_along_axis(x.data, index.data, axis))


def histogram(x, bins, mask=None):
    values = x.data if mask is None else x.data[np.broadcast_to(data_of(mask, DTYPES["int1"]), x.shape)]
    require((values < bins).all(), "a value beyond the bins")
    return Tile(np.bincount(values, minlength=bins).astype(np.int32))


def sort(x, descending=False):
    require((x.data == x.data).all(), "sorting a NaN")
    return Tile(np.sort(x.data)[..., :: -1 if descending else 1])


def div_rn(x, y):
    require(y.data.all(), "the sign of a zero")
    return Tile(x.data / data_of(y, x.dtype))


def hint(holds):
    def check(x, amount):
        require(
            len(x.shape) == 1 and x.shape[0] % amount == 0 and holds(x.data.reshape(-1, amount)),
            "a false hint",
        )
        return x

    return check


def atomic(kind):
    return lambda pointer, *arguments, **keywords: pointer.atomic(kind, *arguments, **keywords)


def compare_and_swap(pointer, expected, value):
    return pointer.exchange(where(pointer.load() == expected, value, pointer.load()))


LANGUAGE = dict(
    DTYPES,
    arange=lambda start, end: Tile(np.arange(start, end, dtype=np.int32)),
    full=lambda shape, value, dtype: Tile(np.full(shape, data_of(value, dtype))),
    load=lambda pointer, *arguments, **keywords: pointer.load(*arguments, **keywords),
    store=lambda pointer, *arguments, **keywords: pointer.store(*arguments, **keywords),
    **{f"atomic_{kind}": atomic(kind) for kind in COMBINE},
    atomic_xchg=Pointer.exchange,
    atomic_cas=compare_and_swap,
    make_block_ptr=BlockPointer,
    advance=BlockPointer.advance,
    make_tensor_descriptor=Descriptor,
    debug_barrier=lambda: None,
    multiple_of=hint(lambda runs: (runs[:, 0] % runs.shape[1] == 0).all() and (np.diff(runs) == 1).all()),
    max_contiguous=hint(lambda runs: (np.diff(runs) == 1).all()),
    where=where,
    maximum=same_type(lambda left, right: np.fmax(quiet(left), quiet(right))),
    minimum=same_type(lambda left, right: np.fmin(quiet(left), quiet(right))),
    umulhi=same_type(lambda left, right: (left.astype(np.uint64) * right >> np.uint64(32)).astype(np.uint32)),
    abs=lambda x: Tile(abs(x.data)),
    clamp=lambda x, low, high: Tile(np.fmin(np.fmax(quiet(x.data), low), high)),
    floor=lambda x: Tile(np.floor(x.data)),
    ceil=lambda x: Tile(np.ceil(x.data)),
    sqrt_rn=lambda x: Tile(np.sqrt(x.data)),
    div_rn=div_rn,
    broadcast_to=lambda x, shape: Tile(np.broadcast_to(x.data, shape)),
    reshape=lambda x, shape: Tile(x.data.reshape(shape)),
    permute=lambda x, order: Tile(x.data.transpose(order)),
    flip=lambda x, axis: Tile(np.flip(x.data, axis)),
    join=same_type(lambda left, right: np.stack(np.broadcast_arrays(left, right), -1)),
    split=lambda x: [Tile(half) for half in np.moveaxis(x.data, -1, 0)],
    gather=gather,
    histogram=histogram,
    sort=sort,
    sum=total,
    max=reduction(np.fmax.reduce),
    min=reduction(np.fmin.reduce),
    xor_sum=reduction(np.bitwise_xor.reduce),
    argmax=position(np.argmax),
    argmin=position(np.argmin),
    reduce=lambda tiles, axis, combine: [Tile(np.take(x.data, -1, axis)) for x in scan(tiles, axis, combine)],
    cumsum=cumsum,
    associative_scan=scan,
    dot=dot,
)


def scalar(value):
    return Tile(
        np.array(
            value,
            np.float32 if isinstance(value, float) else np.int32 if -(2**31) <= value < 2**31 else np.int64,
        )
    )


def run_model(program, **extra_names):
    """Returns what each allocation must hold afterwards, as far as the kernel uses it. Raises Undefined."""
    memories = [Memory(program.contents(i)) for i in range(len(program.allocations))]
    arguments = {}
    for name, value in program.arguments.items():
        if isinstance(value, tuple):
            memory, offset = memories[value[0]], value[1]
            memory.end = max(memory.end, offset + 1)
        arguments[name] = Pointer(memory, offset, offset) if isinstance(value, tuple) else scalar(value)

    iterations = itertools.count()

    def loop(*bounds, **hints):
        require(all(isinstance(b, int) or b.dtype == np.int32 for b in bounds), "bounds that are not int32")
        for index in range(*bounds):
            require(next(iterations) < MAX_ITERATIONS, "too long a run")
            yield scalar(index)

    grid = (*program.grid, 1, 1)[:3]
    tl = SimpleNamespace(**LANGUAGE, range=loop, num_programs=lambda axis: scalar(grid[axis]))
    names = dict(tl=tl, triton=SimpleNamespace(jit=lambda function: function), range=loop, **extra_names)
    Tile.may_fuse = program.options.get("enable_fp_fusion", True)
    Tile.may_regroup = program.options.get("reorder_sums", False)
    try:
        exec(program.source, names)
        names["canonical"] = canonical
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            for Memory.program, place in enumerate(itertools.product(*map(range, grid)), 1):
                tl.program_id = lambda axis: scalar(place[axis])
                names["kernel"](**arguments)
    except (
        TypeError,
        ValueError,
        OverflowError,
        AttributeError,
        LookupError,
        NameError,
        ZeroDivisionError,
    ) as error:
        raise Undefined(f"ill-formed: {error!r}") from error
    return [memory.data[: memory.end] for memory in memories]
