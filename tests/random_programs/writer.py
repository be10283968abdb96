"""What every part of the generator shares: expressions with their types, and the kernel being written."""

import math
import random
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import ml_dtypes
import numpy as np
from program import DTYPES, SMALL, is_float

INTEGERS = ["int32"] * 5 + ["int64", "int8", "int16", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float32"] * 5 + ["float16", "float16", "bfloat16", "bfloat16", "float64"]
FLOAT8S = ["float8e4nv", "float8e5"]  # only loaded, stored, converted and multiplied as matrices
MAX_SCALAR_ARGUMENTS = 14

# What a program leans towards, and how often. Many rewrites apply only to kernels that look like real ones.
THEMES = dict(anything=6, products=2.5, long_loops=0.7, rows=1, small=0)


def floats(dtype):
    return is_float(DTYPES[dtype])


def whole_range(dtype):
    """The whole numbers that a type holds without a gap."""
    if floats(dtype):
        limit = 2 ** (ml_dtypes.finfo(DTYPES[dtype]).nmant + 1)
        return -limit, limit
    return (0, 1) if dtype == "int1" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


class Expression(NamedTuple):
    """Its values are whole numbers from `low` to `high`; or, if those are infinite, any floats."""

    text: str
    dtype: str
    shape: tuple
    low: float
    high: float

    def __format__(self, specification):
        return self.text

    @property
    def size(self):
        return max(-self.low, self.high)


def expression(text, dtype, shape, *values):
    """`values` include the least and the greatest that it would have if nothing wrapped or rounded."""
    least, greatest = whole_range(dtype)
    if values and all(least <= value <= greatest for value in values):
        return Expression(text, dtype, shape, int(min(values)), int(max(values)))
    return Expression(text, dtype, shape, *((-math.inf, math.inf) if floats(dtype) else (least, greatest)))


def derived(text, source, *values):
    return expression(text, source.dtype, source.shape, *values)


def moved(text, source, shape):
    return source._replace(text=text, shape=shape)


def cast(x, dtype):
    if x.dtype == dtype:
        return x
    if "float32" not in (x.dtype, dtype) and {x.dtype, dtype} & {"bfloat16", *FLOAT8S} and x.size > 256:
        x = cast(x, "float32")  # NumPy would round twice
    if "float32" not in (x.dtype, dtype) and {x.dtype, dtype} & {*FLOAT8S}:
        x = cast(x, "float32")
    return expression(f"{x}.to(tl.{dtype})", dtype, x.shape, x.low, x.high)


def along(x, axis, rank):
    """A vector laid along one axis of a tile."""
    if rank == 1:
        return x
    subscript = ", ".join(":" if i == axis else "None" for i in range(rank))
    return moved(f"{x}[{subscript}]", x, tuple(x.shape[0] if i == axis else 1 for i in range(rank)))


@dataclass
class Block:
    lines: list = field(default_factory=list)
    variables: list = field(default_factory=list)
    mutables: list = field(default_factory=list)
    counter: Expression = None  # of a loop: 0, 1, 2...
    tail: list = field(default_factory=list)  # what ends each of a loop's iterations


class Writer:
    def __init__(self, seed, theme):
        self.random = random.Random(seed)
        self.pick, self.between = self.random.choice, self.random.randint
        self.theme = theme or self.weighted(THEMES)
        self.oddness = self.pick([0, 0.3, 1, 1] if self.theme in ("anything", "small") else [0, 0, 0.15, 0.5])
        self.blocks = [Block()]
        self.arguments, self.allocations, self.helpers = {}, [], set()
        self.name_count = 0
        self.grid = tuple(self.pick([1, 2, 2, 3, 4]) for _ in range(self.pick([1, 1, 1, 2, 2, 3])))
        if len(self.grid) == 1 and self.chance(0.2):
            self.grid = (self.between(5, 19),)
        self.extents = [self.pick([1, 2, 4, 4, 8, 8, 16, 16, 32, 32, 64, 128]) for _ in range(3)]
        if self.theme in ("products", "long_loops"):
            self.grid = self.pick([(1,), (2,), (3,), (2, 2), (1, 2)])
        if self.theme == "long_loops" and self.chance(0.3):
            self.grid = (self.pick([4, 6, 8]),)
        if self.theme == "products":
            self.extents = [self.pick([16, 32, 64, 64, 64, 128]) for _ in range(3)]
        if self.theme == "rows":
            self.grid, self.extents = (
                (self.between(1, 40),),
                [self.pick([1, 2, 4, 16]), 1 << self.between(2, 12)],
            )
        if self.theme == "small":
            self.grid = self.pick([(1,), (2,), (3,), (2, 1), (1, 2), (2, 2), (1, 1, 2)])
        self.dtypes = [self.pick(INTEGERS), self.pick(FLOATS), self.pick(INTEGERS + FLOATS)]

    def chance(self, probability):
        return self.random.random() < probability

    def oddly(self, probability):
        """A chance of something that real kernels seldom do. Some programs take none."""
        return self.chance(probability * self.oddness)

    def weighted(self, choices):
        return self.random.choices(list(choices), list(choices.values()))[0]

    def shuffled(self, items):
        return self.random.sample(list(items), len(items))

    def any_dtype(self):
        return self.pick(self.dtypes if self.chance(0.8) else INTEGERS + FLOATS)

    def any_extent(self, most):
        extent = self.pick(self.extents) if self.chance(0.85) else 1 << self.between(0, 11)
        return min(extent, max(most, 1))

    def any_shape(self):
        if self.theme == "products" and self.chance(0.85):
            return (2,) * self.oddly(0.3) + (self.pick(self.extents), self.pick(self.extents))
        if self.theme == "long_loops" and self.chance(0.85):
            return self.pick([(), (4,), (8,), (8,), (16,), (64,), (4, 8), (16, 16)])
        if self.theme == "rows":
            rows, columns = self.extents
            return self.pick([(), (rows,), (columns,), (columns,), (rows, min(columns, 4096 // rows))])
        shape, room = [], self.pick([256, 1024, 1024, 4096])
        room = 256 if self.theme == "small" else room
        for _ in range(self.weighted({0: 1, 1: 6, 2: 9, 3: 2, 4: 0.3})):
            shape.append(self.any_extent(room // math.prod(shape)))
        return tuple(self.shuffled(shape))

    # ---- Arguments ----

    def number(self, value):
        """Text for an int32: a literal, or an argument with that value."""
        if self.chance(0.5) or sum(name[0] == "n" for name in self.arguments) >= MAX_SCALAR_ARGUMENTS:
            return f"({value})"
        return self.argument("n", value)

    def argument(self, stem, value):
        name = self.name(stem)
        self.arguments[name] = value
        return name

    def tensor(self, dtype, is_tame, is_aligned=False):
        """A new tensor argument. The expression has its name, and describes its elements."""
        self.allocations.append((dtype, is_tame))
        offset = 0 if is_aligned or not self.oddly(0.3) else self.between(1, 8)
        bounds = [max(-SMALL, whole_range(dtype)[0]), SMALL] if is_tame else []
        return expression(self.argument("x", (len(self.allocations) - 1, offset)), dtype, (), *bounds)

    def program_id(self, axis):
        return expression(f"tl.program_id({axis})", "int32", (), 0, self.grid[axis] - 1)

    # ---- Statements ----

    def name(self, stem):
        self.name_count += 1
        return f"{stem}{self.name_count}"

    def line(self, text):
        self.blocks[-1].lines.append(text)

    def variable(self, x):
        if x.text.isidentifier():
            return x
        name = self.name("v")
        self.line(f"{name} = {x}")
        self.blocks[-1].variables.append(x._replace(text=name))
        return x._replace(text=name)

    def visible(self):
        return [x for block in self.blocks for x in block.variables]

    def counters(self):
        return [block.counter for block in self.blocks if block.counter]

    @contextmanager
    def nested(self, header, counter=None):
        block = Block(counter=counter)
        self.blocks.append(block)
        yield block
        self.blocks.pop()
        self.blocks[-1].lines += [
            *header.split("\n"),
            *("    " + line for line in block.lines + block.tail or ["pass"]),
        ]

    @contextmanager
    def before_loop(self):
        """Writes ahead of the innermost loop, and gives that loop's block."""
        depth = max(i for i, block in enumerate(self.blocks) if block.counter)
        inner, self.blocks = self.blocks[depth:], self.blocks[:depth]
        yield inner[0]
        self.blocks += inner
