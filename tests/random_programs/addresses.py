"""Indices, masks and accesses, in the forms that the analyses look for and in forms that nearly are those."""

import math
from dataclasses import dataclass

from program import CAPACITY, DTYPES
from writer import Expression, Writer, along, cast, derived, expression, floats, whole_range


def scaled(x, factor, text):
    return derived(f"({x} * {text})", x, x.low * factor, x.high * factor)


def added(x, y, shape):
    dtype = x.dtype if x.dtype == y.dtype else "int64"
    return expression(f"({cast(x, dtype)} + {cast(y, dtype)})", dtype, shape, x.low + y.low, x.high + y.high)


@dataclass
class Region:
    """A tensor of which each program has a tile to itself, so that it may read and write there."""

    tensors: list  # the arguments that reach it
    shape: tuple
    grid_axes: list  # for each axis of the tile, that of the grid which moves along it, or None
    extents: list
    strides: list
    slabs: dict  # the strides of the grid's other axes


class Addresses(Writer):
    def __init__(self, seed, theme):
        super().__init__(seed, theme)
        self.regions, self.inputs = [], []
        self.limits = {}  # by an index's name: the bound that a store puts on it

    # ---- Indices ----

    def uniform_index(self, extent):
        """A scalar that a tile might start at."""
        sources = [self.program_id(axis) for axis in range(len(self.grid))]
        x = self.pick(
            sources + self.counters() * (3 if self.theme != "long_loops" or extent > 64 else self.oddly(1))
        )
        if self.chance(0.05) or self.oddly(0.1):
            divisor = self.between(2, 3)
            x = derived(f"({x} {self.pick(['//', '%'])} {self.number(divisor)})", x, 0, x.high)
        if self.oddly(0.1):
            x = cast(self.load("int32", (), is_tame=True), "int32")
        factor = self.pick([1, 3, extent // 2, extent + 1, -extent, 16]) if self.oddly(0.5) else extent
        return scaled(x, factor, f"({factor})" if self.chance(0.7) else self.number(factor))

    def literal_for(self, x, value):
        if x.dtype == "int32":
            return self.number(value)
        return f"{self.argument('n', value)}.to(tl.{x.dtype})" if self.chance(0.3) else f"({value})"

    def within(self, x):
        """A value near the middle or the ends of the expression's range, as a limit would be."""
        low, high = (int(max(-(2**31), min(end, 2**31 - 2))) for end in (x.low, x.high))
        value = self.pick(
            [self.between(low, high), self.between((low + high) // 2, high), high + 1, high, low]
        )
        value = value // 16 * 16 if not self.oddly(0.5) and self.chance(0.7) and high > 16 else value
        least, greatest = whole_range(x.dtype)
        return max(least, min(value, greatest, 2**31 - 1))

    def distort(self, x):
        """One step away from a plain run of indices. The result is an int32 or an int64."""
        extent = x.shape[0] if x.shape else 4
        c = self.pick([1, 2, 3, 4, 5, 8, 16, extent, extent + 1, max(extent // 2, 1), self.between(1, 70)])
        n = self.literal_for(x, c)
        form = self.weighted(
            dict(
                shift=4,
                back=2,
                scale=2,
                reverse=2,
                modulo=4,
                divide=2,
                bits=2,
                clamp=2,
                widen=3,
                wrap=2,
                split=1,
            )
        )
        if form in ("shift", "back"):
            c, sign = (c, "+") if form == "shift" else (-c, "-")
            return derived(f"({x} {sign} {n})", x, x.low + c, x.high + c)
        if form == "scale":
            c = self.pick([2, 2, 3, 4, -1, -2, 0])
            return scaled(x, c, self.literal_for(x, c))
        if form == "reverse":
            return derived(f"({n} - {x})", x, c - x.low, c - x.high)
        if form == "modulo":
            c = max(self.within(x), 1) if self.chance(0.6) else c
            return derived(
                f"({x} % {self.literal_for(x, c)})", x, max(min(x.low, 0), 1 - c), min(max(x.high, 0), c - 1)
            )
        if form == "divide":
            return derived(f"({x} // {n})", x, x.low // c, -(-x.high // c))
        if form == "bits":
            top = 1 << max(c, x.size).bit_length()
            return self.pick([
                derived(f"({x} & {n})", x, 0, c),
                derived(f"({x} {self.pick('^|')} {n})", x, -top if x.low < 0 else 0, top - 1),
                derived(f"({x} >> {c % 3})", x, x.low >> c % 3, x.high >> c % 3),
                derived(f"({x} << {c % 3})", x, x.low << c % 3, x.high << c % 3),
            ])  # fmt: skip
        if form == "clamp":
            c = self.within(x)
            limit = f"tl.full((), {c}, tl.{x.dtype})"
            x = self.variable(x)
            text = self.pick(
                [f"tl.minimum({x}, {limit})", f"tl.maximum({x}, {limit})", f"tl.where({x} < {limit}, {x}, 0)"]
            )
            return derived(text, x, x.low, x.high, c, 0)
        if form == "wrap":
            return self.wrapped(x)
        if form == "split":
            x, stride = self.variable(x), c + self.pick([0, 0, 1, 16])
            text = f"({x} // {n} * {self.literal_for(x, stride)} + {x} % {n})"
            return derived(text, x, x.low // c * stride - c * (x.low < 0), x.high // c * stride + c)
        return cast(x, "int64")

    def wrapped(self, x):
        """Indices that pass the end of their type part of the way along."""
        if x.dtype == "int32" and self.chance(0.4):
            c = 2**31 - 1 - max(min(self.within(x), 2**20), 0)
            text = f"({x} + {self.number(c)})"
            return self.pick([
                derived(f"({text} % 48)", x, -47, 47),
                expression(f"({text}.to(tl.int64) >> 27)", "int64", x.shape, -16, 15),
                derived(f"({text} - {self.number(c)})", x, x.low, x.high),
            ])  # fmt: skip
        c = self.pick([0, 100, 120, 250])
        x = derived(f"({x} + {c})", x, x.low + c, x.high + c)
        return cast(cast(x, self.pick(["int8", "uint8"])), self.pick(["int32", "int64"]))

    def clamped(self, x):
        """The index of a store, as a load might use it: the lanes that differ are not stored, unless they move."""
        limit = self.limits[x.text]
        forms = [f"({x} % {limit})", f"tl.where({x} < {limit}, {x}, 0)", x.text]
        return self.variable(derived(self.pick(forms), x, 0, x.high))

    def index(self, extent, most):
        """A vector of indices, none further than about `most` from zero."""
        known = [
            x
            for x in self.visible()
            if x.shape == (extent,) and x.dtype in ("int32", "int64") and x.size < most
        ]
        if stored := [x for x in known if x.text in self.limits and self.chance(0.6)]:
            return self.clamped(self.pick(stored))
        if known and self.oddly(0.3):
            return self.pick(known)
        start = self.between(1, 20) if self.oddly(0.1) else 0
        x = expression(f"tl.arange({start}, {start + extent})", "int32", (extent,), start, start + extent - 1)
        if self.oddly(0.06):
            x = self.load(self.pick(["int32", "int64"]), (extent,), is_tame=True)
        elif self.chance(0.05) and start == 0:
            text = f"tl.max_contiguous(tl.multiple_of({self.program_id(0)} * {extent} + {x}, {extent}), {extent})"
            x = derived(text, x, 0, self.grid[0] * extent - 1)
        elif self.chance(0.65):
            x = added(self.uniform_index(extent), x, x.shape)
        while self.oddly(0.45):
            x = self.distort(x)
        if self.oddly(0.08) and x.low >= 0 and x.high > 0:
            limit = max(self.within(x), 1)
            x = derived(f"({x} % {self.literal_for(x, limit)})", x, 0, limit - 1)
        if self.chance(0.05):
            x = cast(x, "int64")
        if x.size > most:
            x = derived(f"({x} % {self.literal_for(x, most)})", x, 0 if x.low >= 0 else -most, most)
        return self.variable(x)

    # ---- Masks ----

    def bound(self, x):
        if (limit := self.limits.get(x.text.split("[")[0])) and not self.oddly(0.5):
            return f"({x} < {limit})"
        limit = self.within(x)
        n = self.literal_for(x, limit)
        if self.counters() and x.dtype == "int32" and self.chance(0.4):
            step = f"{self.pick(self.counters())} * {max(x.shape, default=1) // self.pick([1, 1, 4])}"
            return self.pick([f"({x} < {n} - {step})", f"({x} + {step} < {n})"])
        forms = {f"{x} < {n}": 12, f"{n} > {x}": 1, f"{x} <= {n}": 1, f"{x} >= {n}": 2, f"{x} > {n}": 1}
        if not self.oddly(1):
            return f"({x} < {n})"
        return "(" + self.weighted(forms | {f"{x} != {n}": 0.5, f"{x} == {n}": 0.5, f"{x} >= 0": 2}) + ")"

    def mask(self, indices, shape, needed=()):
        """Text, or None. `indices` broadcast to the shape; the `needed` conditions are among its factors."""
        factors = [self.bound(x) for x in indices if self.chance(0.3 if needed else 0.6)]
        if len(indices) > 1 and self.oddly(0.1):
            factors.append(
                f"({cast(indices[0], 'int32')} {self.pick(['<', '>=', '=='])} {cast(indices[1], 'int32')})"
            )
        if self.oddly(0.08):
            factors.append(self.bound(self.uniform_index(1)))
        if self.oddly(0.08):
            factors.append(self.value("int1", shape).text)
        if len(factors) > 1 and self.oddly(0.1):
            factors[:2] = [f"({factors[0]} {self.pick('|^')} {factors[1]})"]
        if factors and self.oddly(0.05):
            factors[0] = f"(~{factors[0]})"
        return " & ".join(self.shuffled([*needed, *factors])) or None

    def pointers(self, tensor, terms, shape):
        """Adds the terms to a pointer, one by one or summed first."""
        terms = self.shuffled(terms) if self.chance(0.3) else terms
        while len(terms) > 1 and self.chance(0.4):
            terms = [*terms[:-2], added(terms[-2], terms[-1], shape)]
        text = f"{tensor}"
        for term in terms:
            if term.low >= 0 and self.oddly(0.04):
                term = cast(term, self.pick(["uint32", "uint64"] + ["int16", "uint16"] * (term.high < 2**15)))
            text += f" - (-{term})" if term.dtype == "int32" and self.oddly(0.03) else f" + {term}"
        return f"({text})"

    def constant_term(self, value):
        return expression(f"tl.full((), {self.number(value)}, tl.int32)", "int32", (), value)

    # ---- Tensors that are only read ----

    def input(self, dtype, is_tame):
        known = [x for x in self.inputs if x.dtype == dtype and (x.size < 100 or not is_tame)]
        if known and self.chance(0.5):
            return self.pick(known)
        self.inputs.append(self.tensor(dtype, is_tame or self.chance(0.3)))
        return self.inputs[-1]

    def free_terms(self, shape):
        """The indices along each axis, terms of an address, which may repeat or be negative, and the strides."""
        indices, strides, terms = [None] * len(shape), [None] * len(shape), []
        stride = self.pick([2, 3, -1]) if self.oddly(0.25) else 1
        for axis in self.shuffled(range(len(shape))) if self.chance(0.3) else reversed(range(len(shape))):
            x = along(self.index(shape[axis], max(CAPACITY // 4 // max(abs(stride), 1), 2)), axis, len(shape))
            indices[axis], strides[axis] = x, stride
            terms.insert(
                0, x if stride == 1 and self.chance(0.7) else scaled(x, stride, self.literal_for(x, stride))
            )
            stride = min(abs(stride) * self.pick([shape[axis], x.size + 1, 4 * shape[axis]]), 256)
            stride = (
                self.pick([stride, stride + 1, -stride, 0])
                if self.oddly(0.6) or self.chance(0.1)
                else -(-stride // 16) * 16
            )
        if not shape or self.chance(0.9 if self.theme == "rows" else 0.3):
            terms.insert(
                0, self.uniform_index(self.pick([1, 16, 64, self.between(1, 1000)]) if self.oddness else 64)
            )
        return indices, terms, strides

    def free_address(self, tensor, shape, indices_and_terms=None, travel=0):
        """Pointers that stay in the tensor when moved by up to `travel`, with their indices."""
        indices, terms = indices_and_terms or self.free_terms(shape)[:2]
        low = sum(term.low for term in terms) + min(travel, 0)
        if low < 0:
            terms.insert(0, self.constant_term(-(low // 16 * 16) if self.chance(0.5) else -low))
        if len(terms) > 1 and self.oddly(0.1):
            total = terms[0]
            for term in terms[1:]:
                total = added(total, term, shape)
            terms = indices = [self.variable(total)]
        return self.pointers(tensor, terms, shape), indices

    def carried_address(self, tensor, shape):
        """Pointers, or their offsets, that the innermost loop advances."""
        name = self.name("p")
        with self.before_loop() as loop:
            indices, terms, strides = self.free_terms(shape)
            trips = loop.counter.high + 1
            steps = [
                e * stride for e, stride in zip(shape, strides) if abs(e * stride) * trips < CAPACITY // 3
            ]
            step = self.pick(steps) if steps and not self.oddly(0.5) else self.pick([1, 16, 64, 256, -16, -3])
            pointers, indices = self.free_address(tensor, shape, (indices, terms), 2 * step * trips)
            by_offset = self.chance(0.25)
            self.line(
                f"{name} = tl.full({shape if self.chance(0.5) else ()}, 0, tl.int32)"
                if by_offset
                else f"{name} = {pointers}"
            )
            advance = f"{name} += {self.number(step)}"
        loop.tail.append(advance + f" * ({loop.counter} % 3)" * self.oddly(0.1))
        return f"({pointers} + {name})" if by_offset else name, indices

    def chosen_address(self, tensor, shape):
        (first, indices), (second, _) = (self.free_address(tensor, shape) for _ in range(2))
        return f"tl.where({self.value('int1', self.pick([(), shape]))}, {first}, {second})", indices

    def load_from(self, tensor, shape, pointers, mask, pads_with_zero=False):
        keywords, bounds = f", mask={mask}" if mask else "", [tensor.low, tensor.high, 0]
        if mask and self.chance(0.6) and not pads_with_zero:
            is_tame = tensor.size < 100
            other = (
                self.value(tensor.dtype, shape, is_tame)
                if self.chance(0.1)
                else self.literal(tensor.dtype, is_tame)
            )
            keywords, bounds = f"{keywords}, other={other}", [*bounds, other.low, other.high]
        if self.chance(0.05):
            keywords += self.pick(
                [", eviction_policy='evict_last'", ", cache_modifier='.cg'", ", volatile=True"]
            )
        return expression(f"tl.load({pointers}{keywords})", tensor.dtype, shape, *bounds)

    def literal(self, dtype, is_tame):
        least, greatest = whole_range(dtype)
        value = max(least, min(self.pick([0, 0, 0, 1, 1, -1, 2, 3, -4]), greatest))
        if is_tame or dtype == "int1" or dtype.startswith("float8") or self.chance(0.6):
            return expression(f"({bool(value) if dtype == 'int1' else value})", dtype, (), value)
        if floats(dtype):
            return expression(
                self.pick(["0.5", "(-2.25)", "96.0", "float('-inf')", "float('inf')"]), dtype, ()
            )
        value = self.pick([least, greatest, 7, 8, 16, 31, 64, 100, greatest // 2 + 1])
        return expression(f"({value})", dtype, (), value)

    def load(self, dtype, shape, is_tame, pads_with_zero=False):
        regions = [r for r in self.regions if r.shape == shape and r.tensors[0].dtype == dtype]
        if regions and not is_tame and self.chance(0.6):
            region = self.pick(regions)
            return self.load_from(region.tensors[0], shape, *self.own_address(region))
        if 1 <= len(shape) <= 3 and dtype != "int1" and self.chance(0.25 if pads_with_zero else 0.12):
            return self.load_block(dtype, shape, is_tame)
        tensor = self.input(dtype, is_tame)
        address = self.carried_address if self.counters() and self.chance(0.5) else self.free_address
        pointers, indices = (self.chosen_address if self.oddly(0.03) else address)(tensor, shape)
        return self.load_from(tensor, shape, pointers, self.mask(indices, shape), pads_with_zero)

    # ---- Block pointers and descriptors ----

    def block_text(self, base, extents, strides, offsets, shape, is_descriptor):
        numbers = lambda values: (
            "[" + ", ".join(v if isinstance(v, str) else self.number(v) for v in values) + "]"
        )
        if is_descriptor:
            return f"tl.make_tensor_descriptor({base}, {numbers(extents)}, {numbers([*strides[:-1], '1'])}, {list(shape)})"
        order = sorted(range(len(shape)), key=lambda axis: strides[axis])
        return f"tl.make_block_ptr({base}, {numbers(extents)}, {numbers(strides)}, {numbers(offsets)}, {list(shape)}, {order})"

    def dense_strides(self, extents, unit, is_shuffled):
        strides, stride = [0] * len(extents), 1
        for axis in self.shuffled(range(len(extents))) if is_shuffled else reversed(range(len(extents))):
            strides[axis] = stride
            stride = -(-(stride * extents[axis] + self.pick([0, 0, 0, 1, 5])) // unit) * unit
        return strides, stride

    def load_block(self, dtype, shape, is_tame):
        unit = 16 // DTYPES[dtype].itemsize
        is_descriptor = shape[-1] % unit == 0 and max(shape) <= 256 and self.chance(0.5)
        tensor = self.tensor(dtype, is_tame, is_aligned=is_descriptor)
        extents = [
            self.between(max(extent // 2, 1), 3 * extent if len(shape) < 3 else 2 * extent)
            for extent in shape
        ]
        strides, _ = self.dense_strides(
            extents, unit if is_descriptor else self.pick([1, 16]), not is_descriptor
        )

        def offsets():
            starts = [cast(self.uniform_index(e), "int32").text if self.chance(0.6) else "0" for e in shape]
            return [*starts[:-1], f"{starts[-1]} // {unit} * {unit}"] if is_descriptor else starts

        if is_descriptor:
            block = self.block_text(tensor, extents, strides, None, shape, True)
            return expression(
                f"{block}.load([{', '.join(offsets())}])", dtype, shape, tensor.low, tensor.high
            )
        block = self.name("b")
        if self.counters() and self.chance(0.7):
            with self.before_loop() as loop:
                self.line(f"{block} = {self.block_text(tensor, extents, strides, offsets(), shape, False)}")
            loop.tail.append(
                f"{block} = tl.advance({block}, {[self.pick([0, 0, e, e, 1, -e]) for e in shape]})"
            )
        else:
            self.line(f"{block} = {self.block_text(tensor, extents, strides, offsets(), shape, False)}")
        padding = "nan" if floats(dtype) and not is_tame and self.chance(0.2) else "zero"
        text = f"tl.load({block}, boundary_check={tuple(range(len(shape)))}, padding_option='{padding}')"
        return expression(text, dtype, shape, tensor.low, tensor.high)

    # ---- Tensors that are written ----

    def region(self, dtype, shape, is_tame=False):
        free = self.shuffled(range(len(self.grid)))
        grid_axes = [free.pop() if free and self.chance(0.6) else None for _ in shape]
        extents = [e * (1 if axis is None else self.grid[axis]) for e, axis in zip(shape, grid_axes)]
        extents = [
            max(n - self.pick([0, 1, e // 32 * 16, e // 32 * 16, self.between(0, e)]), 1)
            for n, e in zip(extents, shape)
        ]
        strides, size = self.dense_strides(
            extents, self.pick([1, 16]) if extents[-1:] > [4] else 1, self.chance(0.25)
        )
        if self.chance(0.08):
            strides, size = [2 * stride for stride in strides], 2 * size
        slabs = {}
        for axis in free:
            slabs[axis], size = size, size * self.grid[axis]
        tensors = [self.tensor(dtype, is_tame)]
        if self.chance(0.25):
            allocation, offset = self.arguments[tensors[0].text]
            shift = self.between(0, 3) if math.prod(self.grid) == 1 else 0
            tensors.append(tensors[0]._replace(text=self.argument("x", (allocation, offset + shift))))
        return Region(tensors, shape, grid_axes, extents, strides, slabs)

    def slab_terms(self, region):
        return [scaled(self.program_id(axis), size, self.number(size)) for axis, size in region.slabs.items()]

    def own_index(self, extent, grid_axis):
        """Each of the program's indices along an axis once, in some order."""
        text, c = f"tl.arange(0, {extent})", self.between(0, extent - 1)
        turn = self.pick([*(counter.text for counter in self.counters()), self.number(c)])
        orders = [f"({extent - 1} - {text})", f"({text} ^ {c})", f"(({text} + {turn}) % {extent})"]
        x = expression(self.pick(orders) if self.oddly(0.25) else text, "int32", (extent,), 0, extent - 1)
        if grid_axis is not None:
            start = cast(self.program_id(grid_axis), "int64" if self.chance(0.2) else "int32")
            x = added(scaled(start, extent, extent), x, x.shape)
        return self.variable(x)

    def own_address(self, region):
        """The pointers to a program's own tile, and their mask."""
        shape, rank = region.shape, len(region.shape)
        indices = [
            along(self.own_index(shape[axis], region.grid_axes[axis]), axis, rank) for axis in range(rank)
        ]
        limits = [self.literal_for(x, n) for x, n in zip(indices, region.extents)]
        self.limits |= {x.text.split("[")[0]: limit for x, limit in zip(indices, limits)}
        needed = [
            f"({x} < {limit})"
            for x, limit, n in zip(indices, limits, region.extents)
            if x.high >= n or self.chance(0.5)
        ]
        terms = [
            x if s == 1 else scaled(x, s, self.literal_for(x, s)) for x, s in zip(indices, region.strides)
        ]
        pointers = self.pointers(self.pick(region.tensors), self.slab_terms(region) + terms, shape)
        return pointers, self.mask(indices if self.chance(0.4) else [], shape, needed)

    def store_block(self, region, value: Expression):
        tensor, shape = region.tensors[0], region.shape
        base = self.pointers(tensor, self.slab_terms(region), ())
        offsets = [
            "0" if axis is None else f"tl.program_id({axis}) * {e}"
            for e, axis in zip(shape, region.grid_axes)
        ]
        counts = [self.arguments[tensor.text][1], shape[-1], *region.strides[:-1], *region.slabs.values()]
        is_aligned = all(count * DTYPES[tensor.dtype].itemsize % 16 == 0 for count in counts)
        is_descriptor = is_aligned and region.strides[-1] == 1 and max(shape) <= 256 and self.chance(0.7)
        block = self.block_text(base, region.extents, region.strides, offsets, shape, is_descriptor)
        if is_descriptor:
            self.line(f"{block}.store([{', '.join(offsets)}], {value})")
        else:
            self.line(f"tl.store({block}, {value}, boundary_check={tuple(range(len(shape)))})")
