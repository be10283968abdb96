"""Random functions, random schedules of them, and what NumPy says that they give.

    python tests/tensorir/random_schedules.py BACKEND FIRST_SEED COUNT

Values are small whole numbers, so every order of a sum gives the same bits. A step is proposed blindly; whatever
the schedule does not refuse must keep the result.
"""

import os
import random
import sys

import numpy as np

from tilec.tensorir import Schedule, ScheduleError, assert_structural_equal, compile, from_source

THREAD_AXES = ["blockIdx.x", "blockIdx.y", "threadIdx.x", "threadIdx.x", "threadIdx.y", "vthread.x"]


class Pipeline:
    """A chain of stages over matrices. Each has a name, the text of its shape, and its values."""

    def __init__(self, rng):
        self.rng, self.data = rng, np.random.default_rng(rng.getrandbits(32))
        self.dtype = rng.choice(["float32", "float32", "int32"])
        self.sizes = {name: rng.choice([1, 4, 5, 8, 12, 16, 18, 33]) for name in "mnk"}
        self.symbolic = {name for name in "mn" if rng.random() < 0.2}
        self.is_plain = rng.random() < 0.15  # loops with no blocks, which take no schedule
        self.shapes, self.values, self.inputs, self.lines, self.blocks = {}, {}, [], [], []
        current = self.input("m", "n")
        stages = [self.elementwise, self.transpose, self.stencil, self.normalise, self.product, self.reverse]
        for _ in range(rng.randint(1, 3)):
            current = rng.choice(stages)(current)
        if rng.random() < 0.3:
            current = self.reduce(current)
        self.outputs = sorted({current, *(name for name in self.blocks if rng.random() < 0.1)})

    def extent(self, size):
        return size if size in self.symbolic else str(self.sizes[size])

    def add(self, shape, values):
        name = f"B{len(self.shapes)}"
        self.shapes[name], self.values[name] = shape, values
        return name

    def input(self, *shape):
        self.inputs.append(self.add(shape, self.data.integers(-2, 3, [self.sizes[size] for size in shape])))
        return self.inputs[-1]

    def stage(self, shape, values, formula, reducing=None, init=None):
        name = self.add(shape, values)
        axes = [*"ij"[: len(shape)], *("r" if reducing else "")]
        target = f"{name}[{', '.join(axes[: len(shape)])}]"
        loops = ", ".join(axis * 2 for axis in axes)
        kinds = "S" * len(shape) + "R" * bool(reducing)
        self.blocks.append(name)
        if self.is_plain:
            outer = f"for {', '.join(axes[: len(shape)])} in T.grid({', '.join(map(self.extent, shape))}):"
            total = self.rng.choice([target, f"total_{name}"]) if reducing else target
            steps = (
                [f"{total} = T.{self.dtype}({init})", f"for r in range({self.extent(reducing)}):"]
                if reducing
                else []
            )
            steps += [f"{'    ' * bool(reducing)}{total} = {formula.replace('@', total)}"]
            self.lines += [
                outer,
                *(f"    {line}" for line in [*steps, *[f"{target} = {total}"] * (total != target)]),
            ]
            return name
        self.lines += [
            f"for {loops} in T.grid({', '.join(map(self.extent, [*shape, *(reducing or '')]))}):",
            f'    with T.sblock("{name}"):',
            f'        {", ".join(axes)} = T.axis.remap("{kinds}", [{loops}])',
            *(["        with T.init():", f"            {target} = {init}"] if reducing else []),
            f"        {target} = {formula.replace('@', target)}",
        ]
        return name

    def elementwise(self, x):
        other = self.rng.choice([name for name, shape in self.shapes.items() if shape == self.shapes[x]])
        values = np.maximum(self.values[x], -1) * 2 - self.values[other]
        return self.stage(self.shapes[x], values, f"T.max({x}[i, j], -1) * 2 - {other}[i, j]")

    def transpose(self, x):
        return self.stage(self.shapes[x][::-1], self.values[x].T + 1, f"{x}[j, i] + 1")

    def reverse(self, x):
        return self.stage(
            self.shapes[x], self.values[x][::-1], f"{x}[{self.extent(self.shapes[x][0])} - 1 - i, j]"
        )

    def stencil(self, x):
        values = self.values[x] + np.pad(self.values[x], ((0, 0), (1, 0)))[:, :-1]
        return self.stage(self.shapes[x], values, f"{x}[i, j] + T.if_then_else(j >= 1, {x}[i, j - 1], 0)")

    def reduce(self, x):
        is_by_row, is_sum = self.rng.random() < 0.7, self.rng.random() < 0.6
        kept, folded = self.shapes[x] if is_by_row else self.shapes[x][::-1]
        load = f"{x}[i, r]" if is_by_row else f"{x}[r, i]"
        values = (np.sum if is_sum else np.max)(self.values[x], int(is_by_row))
        formula, init = (
            (f"@ + {load}", 0) if is_sum else (f"T.max(@, {load})", f'T.min_value("{self.dtype}")')
        )
        self.kept_axis = "i" if is_by_row else "j"
        return self.stage((kept,), values, formula, folded, init)

    def normalise(self, x):
        summary = self.reduce(x)
        values = self.values[x] - np.expand_dims(self.values[summary], int(self.kept_axis == "i"))
        return self.stage(self.shapes[x], values, f"{x}[i, j] - {summary}[{self.kept_axis}]")

    def product(self, x):
        rows, depth = self.shapes[x]
        weights = self.input(depth, "k")
        return self.stage(
            (rows, "k"), self.values[x] @ self.values[weights], f"@ + {x}[i, r] * {weights}[r, j]", depth, 0
        )

    def script(self):
        parameters = self.inputs + self.outputs
        lines = [f"{size} = T.int32()" for size in sorted(self.symbolic)]
        for name, shape in self.shapes.items():
            layout = f'({", ".join(map(self.extent, shape))},), "{self.dtype}")'
            call = f"T.match_buffer({name.lower()}, " if name in parameters else "T.sblock_alloc_buffer("
            lines.append(f"{name} = {call}{layout}")
        header = f"def pipeline({', '.join(f'{name.lower()}: T.handle' for name in parameters)}):"
        return "\n    ".join([header, *lines, *self.lines]) + "\n"


def take_step(rng, s):
    block = rng.choice(s.get_child_blocks("root"))
    if rng.random() < 0.3 and (inner := s.get_child_blocks(block)):
        block = rng.choice(inner)
    loops = s.get_loops(block) or [s.add_unit_loop(block)]
    loop, at, factor = rng.choice(loops), rng.randrange(len(loops)), rng.choice([1, 2, 3, 4, 4, 8])
    scope, keeps_units = rng.choice(["local", "shared", "global"]), rng.random() < 0.5

    def move(step, neighbours):
        if places := [place for other in neighbours(block) for place in s.get_loops(other)]:
            step(block, rng.choice(places), keeps_units)

    def fetch_together():
        cache = s.cache_read(block, rng.randrange(2), "shared")
        s.compute_at(cache, loop)
        if own := s.get_loops(cache)[len(s.get_loops(block)[: loops.index(loop) + 1]) :]:
            s.bind(s.split(s.fuse(*own), [None, factor])[1], "threadIdx.x")

    def map_to_threads():
        outer, inner = s.split(loop, [None, factor])
        s.bind(inner, "threadIdx.x")
        s.bind(outer, rng.choice(["blockIdx.x", "threadIdx.y", "vthread.x"]))

    def sum_across_threads():
        partial = s.rfactor(s.split(loops[-1], [None, factor])[1], 0)
        *_, steps, threads = s.get_loops(partial)
        s.reorder(threads, steps)
        s.reverse_compute_at(block, threads)
        s.bind(threads, "threadIdx.x")

    steps = [
        (1, sum_across_threads),
        (
            4,
            lambda: s.split(
                loop, rng.choice([[None, factor], [factor, None], [2, None, factor]]), keeps_units
            ),
        ),
        (2, lambda: s.fuse(*loops[at : at + 2], preserve_unit_iters=keeps_units)),
        (3, lambda: s.reorder(*rng.sample(loops[at:], len(loops) - at))),
        (1, lambda: s.parallel(loop)),
        (1, lambda: s.vectorize(loop)),
        (1, lambda: s.unroll(loop)),
        (2, lambda: s.bind(loop, rng.choice(THREAD_AXES))),
        (2, map_to_threads),
        (2, fetch_together),
        (1, lambda: s.cache_read(block, rng.randrange(2), scope)),
        (2, lambda: s.reverse_compute_at(s.cache_write(block, 0, scope), loop)),
        (4, lambda: move(s.compute_at, s.get_consumers)),
        (3, lambda: move(s.reverse_compute_at, s.get_producers)),
        (1, lambda: s.compute_inline(block)),
        (1, lambda: s.reverse_compute_inline(block)),
        (2, lambda: s.rfactor(loop, rng.randrange(2))),
        (2, lambda: s.decompose_reduction(block, loop)),
        (1, lambda: s.blockize(loop)),
        (1, lambda: s.set_scope(block, 0, scope)),
        (1, lambda: s.storage_align(block, 0, 0, 8, 1)),
    ]
    rng.choices([step for _, step in steps], [weight for weight, _ in steps])[0]()


def check(seed, run=lambda kernel, arrays: kernel(*arrays)):
    """Raises if the function of this seed, or its schedule, gives a wrong result."""
    rng = random.Random(seed)
    pipeline = Pipeline(rng)
    s = Schedule(from_source(pipeline.script()))
    for _ in range(0 if pipeline.is_plain else rng.choice([0, 3, 6, 10, 16, 24])):
        try:
            take_step(rng, s)
        except ScheduleError:
            pass
    function = s.mod["main"]
    try:
        assert_structural_equal(from_source(function.script()), function)
        inputs = [pipeline.values[name].astype(pipeline.dtype) for name in pipeline.inputs]
        outputs = [np.full(pipeline.values[name].shape, 77, pipeline.dtype) for name in pipeline.outputs]
        run(compile(function), inputs + outputs)
        for name, output in zip(pipeline.outputs, outputs):
            np.testing.assert_array_equal(output, pipeline.values[name], name)
    except Exception as error:
        raise AssertionError(f"seed {seed}: {error}\n{pipeline.script()}\n{s.trace}\n\n{function}") from error


if __name__ == "__main__":
    os.environ["TILEC_BACKEND"], first, count = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    failures = 0
    for seed in range(first, first + count):
        try:
            check(seed)
        except AssertionError as failure:
            failures += 1
            print(failure if count == 1 else " ".join(str(failure).split())[:200], flush=True)
    print(f"{failures} of {count} failed")
    sys.exit(failures > 0)
