"""A kernel with its launch, and the file that keeps one: the source, then a line `LAUNCH = {...}`."""

import ast
from dataclasses import dataclass, field
from functools import cache

import ml_dtypes
import numpy as np

DTYPES = {
    name: np.dtype(name)
    for name in "int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64".split()
} | {
    "int1": np.dtype(bool),
    "bfloat16": np.dtype(ml_dtypes.bfloat16),
    "float8e4nv": np.dtype(ml_dtypes.float8_e4m3fn),
    "float8e5": np.dtype(ml_dtypes.float8_e5m2),
}

CAPACITY = 1 << 18  # elements in an allocation
SMALL = 4  # a tame allocation holds whole numbers up to this size, so that their sums are exact


@dataclass
class Program:
    source: str
    grid: tuple
    arguments: dict  # by name: a number, or (allocation, offset) for a tensor
    allocations: list  # of (dtype, is_tame)
    options: dict = field(default_factory=dict)
    is_large: bool = False  # its tensors claim to be too large for the caches

    def __str__(self):
        launch = {key: value for key, value in vars(self).items() if key != "source"}
        return f"{ast.unparse(ast.parse(self.source))}\n\nLAUNCH = {launch}\n"

    @staticmethod
    def parse(text):
        source, launch = text.split("\nLAUNCH = ")
        return Program(source, **ast.literal_eval(launch))

    def contents(self, allocation):
        """What an allocation holds before the launch. Not to be written."""
        start = 1009 * (allocation % 32)
        return noise(*self.allocations[allocation])[start : start + CAPACITY]


def is_float(dtype):
    return dtype.kind not in "biu"


@cache
def noise(name, is_tame):
    random, dtype, count = np.random.default_rng(0), DTYPES[name], 2 * CAPACITY
    if dtype.kind == "b":
        return random.integers(2, size=count).astype(bool)
    tame = random.integers(0 if dtype.kind == "u" else -SMALL, SMALL + 1, size=count).astype(dtype)
    if is_tame:
        return tame
    if is_float(dtype):
        info = ml_dtypes.finfo(dtype)
        edges = [np.nan, np.inf, -np.inf, -0.0, 0.5, -2.5, info.max, info.tiny, info.smallest_subnormal]
        usual = (random.normal(size=count) * 30).astype(dtype)
    else:
        info = np.iinfo(dtype)
        edges = [info.min, info.max, info.min + 1, info.max - 1, info.bits, info.bits - 1]
        usual = random.integers(0, 128, size=count).astype(dtype)
    anything = np.frombuffer(random.bytes(count * dtype.itemsize), dtype)
    anything = np.where(anything != anything, usual, anything)  # no signalling NaN
    edges = np.array(edges).astype(dtype) if is_float(dtype) else np.array(edges, dtype)
    kind = random.integers(16, size=count)
    return np.where(
        kind < 2, tame, np.where(kind < 3, random.choice(edges, count), np.where(kind < 7, anything, usual))
    )
