"""Writes a random kernel from a seed.

It works backwards from the stores, asking for a value of a type and shape, so that little of the code is dead.
A *tame* value holds small whole numbers, whose sums are exact in any order: results are compared bit for bit."""

import math

from addresses import Addresses
from program import DTYPES, Program
from writer import FLOAT8S, FLOATS, INTEGERS, along, cast, derived, expression, floats, moved, whole_range

TAME = 16  # the size of the largest tame value
MAX_ELEMENTS = 1 << 14

HELPERS = dict(
    canonical="def canonical(x):\n    return tl.where(x != x, 1, x + 0)",
    compose="def compose(a, b, c, d):\n    return a * c, b * c + d",  # associates, but does not commute
    best="def best(a, b, c, d):\n    return tl.where(a > c, a, c), tl.where(a > c, b, tl.where(a < c, d, b + d))",
)


class Generator(Addresses):
    def __init__(self, seed, theme):
        super().__init__(seed, theme)
        self.fuel = self.pick([3, 4, 6] if self.theme == "small" else [3, 6, 10, 16, 24])

    def value(self, dtype, shape, is_tame=False):
        """An expression of exactly this type and shape."""
        if dtype in FLOAT8S:
            return (
                self.load(dtype, shape, is_tame)
                if self.chance(0.6)
                else cast(self.value("float32", shape, is_tame), dtype)
            )
        self.fuel -= 1
        producers = {self.reuse: 4, self.loaded: 6, self.indices: 1.5, self.uniform: 0.7}
        if self.fuel > 0:
            rank, is_number, room = len(shape), dtype != "int1", MAX_ELEMENTS // math.prod(shape)
            producers = {producer: weight / 2 for producer, weight in producers.items()} | {
                self.binary: 8,
                self.unary: 1.5,
                self.comparison: 20 * (not is_number),
                self.selection: 2,
                self.conversion: 3,
                self.stretched: 3 * (rank > 0),
                self.rearranged: 3 * (rank > 0),
                self.reduced: 4 * (is_number and rank < 4 and room > 1),
                self.scanned: 1.5 * (is_number and rank > 0),
                self.product: 6
                * (is_number and rank in (2, 3) and min(shape[-2:]) >= 8 and math.prod(shape[:-2]) <= 4),
                self.looped: 2.5 * (len(self.blocks) < 3),
                self.accumulated: 1 * (len(self.blocks) < 2 and is_number),
                self.branched: 1 * (len(self.blocks) < 4),
                self.fetched: 0.4 * (dtype in ("int32", "int64", "uint32", "float32")),
            }
            favourites = dict(
                products=[self.product],
                long_loops=[self.accumulated],
                rows=[self.reduced, self.stretched, self.scanned],
            )
            for producer in favourites.get(self.theme, []):
                producers[producer] *= 30 if producer == self.accumulated else 5
        x = cast(self.weighted(producers)(dtype, shape, is_tame), dtype)
        if is_tame and x.size > TAME:
            x = self.tamed(x)
        return self.variable(x) if self.chance(0.5) or len(x.text) > 100 else x

    def tamed(self, x):
        whole = cast(x, "int32") if floats(x.dtype) else x
        form = self.pick([("% 5", max(-4, whole.low), 4), ("& 3", 0, 3)])
        return cast(derived(f"({whole} {form[0]})", whole, *form[1:]), x.dtype)

    def operand(self, dtype, shape, is_tame):
        """Anything that broadcasts to the shape, a literal included."""
        if self.chance(0.2):
            return self.literal(dtype, is_tame)
        if self.chance(0.3):
            shape = () if self.chance(0.3) else tuple(e if self.chance(0.5) else 1 for e in shape)
        return self.value(dtype, shape, is_tame)

    def filled(self, x, shape):
        if x.shape == shape:
            return x
        return moved(
            f"tl.broadcast_to({x}, {shape})" if x.shape else f"tl.full({shape}, {x}, tl.{x.dtype})", x, shape
        )

    # ---- Producers. Each gives the shape asked for, in any type. ----

    def reuse(self, dtype, shape, is_tame):
        known = [x for x in self.visible() if x.shape == shape]
        exact = [x for x in known if x.dtype == dtype]
        return self.pick(exact or known) if known else self.loaded(dtype, shape, is_tame)

    def loaded(self, dtype, shape, is_tame):
        stored = dtype if self.chance(0.75) else self.pick([self.any_dtype()] * 6 + FLOAT8S + ["int1"])
        return self.load(stored, shape, is_tame)

    def indices(self, dtype, shape, is_tame):
        if not shape:
            return self.distort(self.uniform_index(4))
        axis = self.between(0, len(shape) - 1)
        return self.filled(along(self.index(shape[axis], 2**30), axis, len(shape)), shape)

    def uniform(self, dtype, shape, is_tame):
        x = self.literal(dtype, is_tame)
        if dtype == "int64" and self.chance(0.3):
            return self.filled(
                expression(self.argument("w", self.pick([1 << 32, -(1 << 40) - 3])), dtype, ()), shape
            )
        if self.chance(0.3):
            value = self.pick([2.0, -3.0] if is_tame else [0.1, -1.5, 1e20])
            return self.filled(
                expression(self.argument("f", value), "float32", (), *[value] * is_tame), shape
            )
        return moved(f"tl.full({shape}, {x}, tl.{dtype})", x, shape)

    def binary(self, dtype, shape, is_tame):
        x = self.value(dtype, shape, is_tame)
        operators = ["+", "+", "-", "*", "*", "maximum", "minimum"]
        operators = ["&", "|", "^"] if dtype == "int1" else operators
        operators += ["div_rn"] * (dtype == "float32") + ["umulhi"] * (dtype == "uint32")
        operators += ["&", "|", "^", "<<", ">>", "//", "%"] * (dtype in INTEGERS)
        operator = self.pick(operators)
        if operator in ("//", "%") and self.chance(0.6):
            return derived(f"({x} {operator} {self.pick([1, 2, 3, 7, 8, 10, 64, 100])})", x)
        if operator in ("//", "%", "div_rn"):
            y = self.variable(self.value(dtype, shape, is_tame))
            y = f"tl.where(({y} == 0) | ({y} + 1 == 0), 3, {y})"
            return derived(f"tl.div_rn({x}, {y})" if operator == "div_rn" else f"({x} {operator} {y})", x)
        if operator.isidentifier():
            y = self.value(dtype, shape if self.chance(0.7) else (), is_tame)
            bounds = [x.low, x.high, y.low, y.high] * (operator != "umulhi")
            return derived(f"tl.{operator}({x}, {y}).to(tl.{dtype})", x, *bounds)
        y = self.operand(dtype, shape, is_tame)
        if operator in ("<<", ">>"):
            width = 8 * DTYPES[dtype].itemsize
            return derived(f"({x} {operator} ({y} & {width - 1}))", x)
        x, y = (y, x) if self.chance(0.3) else (x, y)
        corners = [(a, b) for a in (x.low, x.high) for b in (y.low, y.high)]
        bounds = [{"+": a + b, "-": a - b, "*": a * b}.get(operator, math.inf) for a, b in corners]
        return expression(f"({x} {operator} {y})", dtype, shape, *bounds)

    def unary(self, dtype, shape, is_tame):
        x = self.value(dtype, shape, is_tame)
        forms = (
            [f"(~{x})"]
            if dtype == "int1"
            else [f"(-{x})", f"tl.abs({x})"] + [f"(~{x})"] * (dtype in INTEGERS)
        )
        if dtype == "float32":
            forms += [f"tl.clamp({x}, -2.0, 3.0)", f"tl.floor({x})", f"tl.ceil({x})", f"tl.sqrt_rn({x})"]
        return derived(self.pick(forms), x)

    def comparison(self, dtype, shape, is_tame):
        x = self.value(self.any_dtype(), shape, self.chance(0.5))
        operator = self.pick(["<", "<=", ">", ">=", "==", "!="])
        return expression(f"({x} {operator} {self.operand(x.dtype, shape, x.size <= TAME)})", "int1", shape)

    def selection(self, dtype, shape, is_tame):
        x, y = self.shuffled([self.value(dtype, shape, is_tame), self.operand(dtype, shape, is_tame)])
        condition = self.value("int1", tuple(e if self.chance(0.7) else 1 for e in shape))
        return expression(f"tl.where({condition}, {x}, {y})", dtype, shape, x.low, x.high, y.low, y.high)

    def conversion(self, dtype, shape, is_tame):
        x = self.value(self.pick([self.any_dtype()] * 8 + FLOAT8S + ["int1"]), shape, is_tame)
        twins = [
            t for t in INTEGERS + FLOATS if DTYPES[t].itemsize == DTYPES[x.dtype].itemsize and t != x.dtype
        ]
        if x.dtype not in INTEGERS + FLOATS or self.chance(0.75):
            return x
        if floats(x.dtype):
            self.helpers.add("canonical")
        twin = self.pick(twins)
        return expression(f"{'canonical' * floats(x.dtype)}({x}).to(tl.{twin}, bitcast=True)", twin, shape)

    def stretched(self, dtype, shape, is_tame):
        axis = self.between(0, len(shape) - 1)
        x = self.value(dtype, shape[:axis] + shape[axis + 1 :], is_tame)
        subscript = ", ".join("None" if i == axis else ":" for i in range(len(shape)))
        return self.filled(moved(f"{x}[{subscript}]", x, (*shape[:axis], 1, *shape[axis + 1 :])), shape)

    def rearranged(self, dtype, shape, is_tame):
        rank, count, axis = len(shape), math.prod(shape), self.between(0, len(shape) - 1)
        fits = count < MAX_ELEMENTS and rank < 4
        form = self.weighted(
            dict(permute=5 * (rank > 1), reshape=3, join=4 * (shape[-1] == 2), split=fits, gather=1.5, flip=0.4,
                 sort=0.4 * (dtype != "int1" and shape[-1] <= 32), histogram=rank == 1 and count <= 64)
        )  # fmt: skip
        if form == "permute":
            order = tuple(self.shuffled(range(rank))) if rank > 2 else (1, 0)
            x = self.value(dtype, tuple(shape[order.index(i)] for i in range(rank)), is_tame)
            return moved(f"tl.permute({x}, {order})", x, shape)
        if form == "reshape":
            cuts = sorted(1 << self.between(0, count.bit_length() - 1) for _ in range(self.between(0, 2)))
            x = self.value(dtype, tuple(b // a for a, b in zip([1, *cuts], [*cuts, count])), is_tame)
            return moved(f"tl.reshape({x}, {shape})", x, shape)
        if form == "join":
            x, y = (self.value(dtype, shape[:-1], is_tame) for _ in range(2))
            return expression(f"tl.join({x}, {y})", dtype, shape, x.low, x.high, y.low, y.high)
        if form == "split":
            x = self.value(dtype, (*shape, 2), is_tame)
            return self.unpacked(f"tl.split({x})", [moved("", x, shape)] * 2)
        if form == "gather":
            extent = self.any_extent(MAX_ELEMENTS * shape[axis] // count)
            x = self.value(dtype, (*shape[:axis], extent, *shape[axis + 1 :]), is_tame)
            return moved(f"tl.gather({x}, {self.value('int32', shape)} & {extent - 1}, {axis})", x, shape)
        if form == "histogram":
            x = self.value("int32", (self.any_extent(1024),))
            mask = f", mask={self.value('int1', x.shape)}" if self.chance(0.4) else ""
            return expression(
                f"tl.histogram({x} & {count - 1}, {count}{mask})", "int32", shape, 0, x.shape[0]
            )
        x = self.value(
            "int32" if dtype == "int1" else dtype, shape, is_tame or (form == "sort" and floats(dtype))
        )
        return moved(
            f"tl.flip({x}, {axis})" if form == "flip" else f"tl.sort({x}, descending={self.chance(0.5)})",
            x,
            shape,
        )

    def unpacked(self, text, results):
        results = [x._replace(text=self.name("v")) for x in results]
        self.line(f"{', '.join(x.text for x in results)} = {text}")
        self.blocks[-1].variables += results
        return self.pick(results)

    def pair(self, dtype, shape, helper):
        self.helpers.add(helper)
        x, y = (
            self.value(dtype if dtype in INTEGERS else "int32", shape, self.chance(0.5)) for _ in range(2)
        )
        return f"({x}, {y})", x.dtype

    def reduced(self, dtype, shape, is_tame):
        extent, axis = self.any_extent(MAX_ELEMENTS // math.prod(shape)), self.between(0, len(shape))
        source, where = (*shape[:axis], extent, *shape[axis:]), f"{axis}"
        name = self.weighted(
            dict(sum=6, max=3, min=1.5, argmax=1, argmin=0.5, xor_sum=0.7 * (dtype in INTEGERS), reduce=1)
        )
        if name == "reduce":
            tiles, dtype = self.pair(dtype, source, "best")
            return self.unpacked(f"tl.reduce({tiles}, {axis}, best)", [expression("", dtype, shape)] * 2)
        if 1 in shape and self.chance(0.7):
            axis = shape.index(1)
            source, where = (*shape[:axis], extent, *shape[axis + 1 :]), f"{axis}, keep_dims=True"
        elif not shape and "arg" not in name and self.chance(0.4):
            source, where = self.any_shape() or (4,), "None"
            extent = math.prod(source)
        x = self.value(dtype, source, is_tame or (floats(dtype) and name not in ("max", "min")))
        if dtype == "float32" and name in ("max", "min") and self.chance(0.3):
            x = derived(f"({x} * {self.argument('f', self.pick([0.3, 2.0, -0.7]))})", x)
        text = f"tl.{name}({x}, {where})"
        if "arg" in name:
            return expression(text, "int32", shape, 0, extent - 1)
        bounds = dict(sum=[x.low * extent, x.high * extent], xor_sum=[]).get(name, [x.low, x.high])
        return expression(f"{text}.to(tl.{dtype})", dtype, shape, *bounds)

    def scanned(self, dtype, shape, is_tame):
        axis, reverse = self.between(0, len(shape) - 1), self.chance(0.3)
        if self.chance(0.35):
            tiles, dtype = self.pair(dtype, shape, "compose")
            text = f"tl.associative_scan({tiles}, {axis}, compose, reverse={reverse})"
            return self.unpacked(text, [expression("", dtype, shape)] * 2)
        x = self.value(dtype, shape, is_tame or floats(dtype))
        if floats(dtype) and x.size * shape[axis] > whole_range(dtype)[1]:
            x = cast(x, "float32")
        size = x.size * shape[axis]
        return derived(f"tl.cumsum({x}, {axis}, reverse={reverse}).to(tl.{x.dtype})", x, -size, size)

    def chained(self, dtype, shape):
        """A left factor made from another product, as attention's weights are."""
        with self.before_loop():
            left = self.variable(self.factor(dtype, (*shape[:-1], self.pick([32, 64]))))
        right = self.factor(dtype, (*shape[:-2], left.shape[-1], shape[-1]))
        size = left.size * right.size * left.shape[-1]
        x = self.variable(
            expression(
                f"tl.dot({left}, {right})", "int32" if dtype == "int8" else "float32", shape, -size, size
            )
        )
        if self.chance(0.5):
            x = derived(f"({x} - tl.max({x}, -1, keep_dims=True))", x, -2 * size, 0)
        return cast(self.tamed(x), dtype)

    def factor(self, dtype, shape):
        if self.fuel > 0 or self.oddly(0.5):
            return self.value(dtype, shape, dtype != "int8")
        if len(shape) == 2 and self.chance(0.2):
            x = self.load(dtype, shape[::-1], dtype != "int8", pads_with_zero=True)
            return moved(f"tl.permute({x}, (1, 0))", x, shape)
        return self.load(dtype, shape, dtype != "int8", pads_with_zero=True)

    def factors(self, shape, result):
        """The text of two factors, and a bound on their product."""
        kinds = dict(int32=["int8"], float16=["float16"], float64=["float64"])
        dtype = self.pick(kinds.get(result, ["float16"] * 4 + ["bfloat16"] * 2 + ["float32"] * 3 + FLOAT8S))
        depth = max(
            self.pick([16, 32, 32, 64, 64, 128 if self.theme == "products" else 16]),
            32 * (DTYPES[dtype].itemsize == 1),
        )
        fuel, self.fuel = self.fuel, self.fuel if self.chance(0.4) else 0
        is_chained = self.counters() and dtype != "float64" and self.chance(0.3)
        a = (self.chained if is_chained else self.factor)(dtype, (*shape[:-1], depth))
        b = self.factor(dtype, (*shape[:-2], depth, shape[-1]))
        self.fuel = fuel - 2
        precision = self.pick(["", ", input_precision='ieee'", ", input_precision='tf32x3'"]) * (
            dtype == "float32"
        )
        return f"{a}, {b}", precision + f", out_dtype=tl.{result}" * floats(result), a.size * b.size * depth

    def product_dtype(self, dtype):
        return (
            "int32"
            if dtype in INTEGERS and self.chance(0.5)
            else dtype
            if dtype in ("float16", "float64") and self.chance(0.3)
            else "float32"
        )

    def product(self, dtype, shape, is_tame):
        dtype = self.product_dtype(dtype)
        if len(self.blocks) < 3 and self.chance(0.7 if len(self.blocks) == 1 else 0.2):
            total = self.name("a")
            self.line(f"{total} = tl.full({shape}, 0, tl.{dtype})")
            with self.loop():
                factors, keywords, _ = self.factors(shape, dtype)
                forms = [
                    f"{total} = tl.dot({factors}, {total}{keywords})",
                    f"{total} += tl.dot({factors}{keywords})",
                ]
                self.line(self.pick(forms))
                if self.chance(0.15):
                    self.line(
                        f"{total} *= {self.value('int1', shape[:-1])}.to(tl.{dtype})[{':, ' * (len(shape) - 1)}None]"
                    )
                if self.oddly(0.3):
                    self.statement()
            return expression(total, dtype, shape)
        factors, keywords, size = self.factors(shape, dtype)
        start = f", {self.value(dtype, shape, True)}" if self.chance(0.3) else ""
        return expression(f"tl.dot({factors}{start}{keywords})", dtype, shape, -size - TAME, size + TAME)

    def mutable(self, dtype, shape):
        x = expression(self.name("m"), dtype, shape)
        self.line(
            f"{x} = {self.uniform(dtype, shape, True) if self.chance(0.5) else self.value(dtype, shape)}.to(tl.{dtype})"
        )
        self.blocks[-1].variables.append(x)
        self.blocks[-1].mutables.append(x)
        return x

    def update(self, x):
        y = self.value(x.dtype, x.shape)
        forms = (
            [f"{x} ^= {y}"]
            if x.dtype == "int1"
            else [f"{x} += {y}"] * 3 + [f"{x} = tl.maximum({x}, {y}).to(tl.{x.dtype})"]
        )
        twins = [m for block in self.blocks for m in block.mutables if m[1:3] == x[1:3] and m != x]
        if twins and self.chance(0.3):
            forms = [f"{x}, {twin} = {twin}, {x}" for twin in twins]
        self.line(self.pick([*forms, f"{x} = {y}"]))

    def looped(self, dtype, shape, is_tame):
        results = [self.mutable(dtype, shape) for _ in range(self.pick([1, 1, 2]))]
        with self.loop():
            for x in results:
                self.maybe_statements()
                self.update(x)
            self.maybe_statements()
        return results[0]

    def accumulated(self, dtype, shape, is_tame):
        """A loop that only folds values in, which a compiler may split up, or reduce after and not in."""
        dtype = dtype if DTYPES[dtype].itemsize >= 4 else "float32" if floats(dtype) else "int32"
        is_long = self.theme == "long_loops"
        extent, axis = self.any_extent(4096 // math.prod(shape)), self.between(0, len(shape))
        extent = max(self.pick([2048, 4096]) // math.prod(shape), 1) if is_long else extent
        wide, kind = (*shape[:axis], extent, *shape[axis:]), self.pick(["sum", "sum", "max", "min"])
        reduces_inside, total = self.chance(0.5), self.name("a")
        self.line(
            f"{total} = tl.full({shape if reduces_inside else wide}, {self.literal(dtype, True)}, tl.{dtype})"
        )
        with self.loop(self.between(16, 40) if is_long else None):
            self.fuel, is_tame = min(self.fuel, 3), floats(dtype) and kind == "sum"
            x = (
                self.load(dtype, wide, is_tame)
                if is_long and self.chance(0.7)
                else self.value(dtype, wide, is_tame)
            )
            x = f"tl.{kind}({x}, {axis})" if reduces_inside else x
            self.line(f"{total} += {x}" if kind == "sum" else f"{total} = tl.{kind}imum({total}, {x})")
        return expression(total if reduces_inside else f"tl.{kind}({total}, {axis})", dtype, shape)

    def branched(self, dtype, shape, is_tame):
        x = self.mutable(dtype, shape)
        for header in [f"if {self.condition()}:", "else:"][: self.between(1, 2)]:
            with self.nested(header):
                self.update(x)
                self.maybe_statements()
        return x

    def fetched(self, dtype, shape, is_tame):
        region = self.region(dtype, shape, is_tame=True)
        pointers, mask = self.own_address(region)
        kind, x = (
            self.pick(["add", "max", "xchg"] + ["cas"] * (mask is None and not floats(dtype))),
            self.value(dtype, shape, True),
        )
        operands = f"{self.value(dtype, shape, True)}, {x}" if kind == "cas" else f"{x}, mask={mask}"
        return self.variable(expression(f"tl.atomic_{kind}({pointers}, {operands})", dtype, shape))

    # ---- Statements ----

    def condition(self):
        return self.bound(self.uniform_index(1)) if self.chance(0.7) else self.value("int1", ()).text

    def loop(self, trips=None):
        trips, name = trips or self.pick([0, 1, 2, 2, 3, 3, 4, 5, 7]), self.name("i")
        if self.oddly(0.2):
            self.line(f"{name} = tl.full((), 0, tl.int32)")
            header = f"while {name} < {self.number(trips)}:\n    {name} += 1"
            return self.nested(header, expression(f"({name} - 1)", "int32", (), 0, max(trips - 1, 0)))
        start, step = self.pick([0, 0, 0, 5, -7, 2**31 - 600]), self.pick([1, 1, 1, 2, 16, 64, -1, -3])
        if not self.oddly(1):
            start, step = 0, self.pick([1, 1, 32])
        start = min(start, 2**31 - 1 - 64 * (trips + 2))
        stop = self.number(start + trips * step - self.between(0, abs(step) - 1) * (1 if step > 0 else -1))
        if self.chance(0.2):
            stop, trips = f"{stop} + tl.program_id(0) % 2 * {step}", trips + 1
        stages = f", num_stages={self.between(1, 4)}" if self.chance(0.2) else ""
        header = f"for {name} in {'tl.' * bool(stages)}range({self.number(start)}, {stop}, {self.number(step)}{stages}):"
        counter = name if (start, step) == (0, 1) else f"(({name} - {start}) // {step})"
        return self.nested(header, expression(counter, "int32", (), 0, max(trips - 1, 0)))

    def store(self):
        if not self.regions or self.chance(0.6):
            shape = self.any_shape()
            if self.theme == "anything" and self.chance(0.08):
                shape = (self.pick([16, 32, 64, 64, 128]), self.pick([16, 32, 64]))
            while math.prod(shape) * math.prod(self.grid) > 1 << 16:
                shape = tuple(max(e // 2, 1) for e in shape)
            self.regions.append(self.region(self.pick([self.any_dtype()] * 20 + FLOAT8S + ["int1"]), shape))
            region = self.regions[-1]
        else:
            region = self.pick(self.regions)
        dtype, shape = region.tensors[0].dtype, region.shape
        if 1 <= len(shape) <= 3 and dtype != "int1" and self.chance(0.12):
            self.store_block(region, self.value(dtype, shape))
        else:
            pointers, mask = self.own_address(region)
            self.line(f"tl.store({pointers}, {self.value(dtype, shape)}, mask={mask})")

    def accumulate(self):
        """An atomic on places that lanes and programs share."""
        dtype, shape = (
            self.pick(["int32"] * 2 + ["float32"] * 3 + ["int64", "uint32", "float64"]),
            self.any_shape(),
        )
        kind = self.pick(["add"] * 3 + ["max", "min"] + ["and", "or", "xor"] * (dtype in INTEGERS))
        pointers, indices = self.free_address(self.tensor(dtype, floats(dtype)), shape)
        x, mask = self.value(dtype, shape, floats(dtype)), self.mask(indices, shape)
        self.line(
            f"tl.atomic_{kind}({pointers}, {x}, mask={mask}, sem='{self.pick(['relaxed', 'acq_rel'])}')"
        )

    def leave(self):
        with self.nested(f"if {self.condition()}:"):
            self.line(self.pick(["return"] + ["break", "continue"] * 2 * bool(self.counters())))

    def compound(self):
        with self.loop() if self.chance(0.6) else self.nested(f"if {self.condition()}:"):
            self.statement()
            self.maybe_statements()

    def statement(self):
        self.fuel -= 1
        mutables = [x for block in self.blocks for x in block.mutables]
        statements = {
            self.store: 8,
            self.accumulate: 1.2,
            self.leave: 0.4 + 2 * bool(self.counters()),
            self.compound: 2 * (len(self.blocks) < 3),
            lambda: self.update(self.pick(mutables)): 2 * bool(mutables),
        }
        self.weighted(statements)()

    def maybe_statements(self):
        while self.fuel > 0 and self.chance(0.2):
            self.statement()

    def program(self):
        while self.fuel > 4 and self.chance(0.7 if self.theme in ("anything", "rows") else 0.2):
            self.statement()
        self.fuel = max(self.fuel, 3)
        self.store()
        functions = [HELPERS[name] for name in sorted(self.helpers)]
        functions.append("\n    ".join([f"def kernel({', '.join(self.arguments)}):", *self.blocks[0].lines]))
        options = dict(num_warps=self.pick([1, 2, 4, 4, 4, 8]), num_stages=self.pick([1, 2, 3, 3]))
        options |= dict(reorder_sums=True) if self.theme == "long_loops" or self.chance(0.2) else {}
        source = "".join(f"@triton.jit\n{function}\n\n" for function in functions)
        return Program(source, self.grid, self.arguments, self.allocations, options, self.chance(0.15))


def generate(seed, theme=None):
    return Generator(seed, theme).program()
