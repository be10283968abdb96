"""Seeded nests of branches, loops and jumps give what Python gives. JUMP_PROGRAMS asks for more of them."""

import linecache
import os
import random

import numpy as np
import pytest
import triton
import triton.language as tl

VARIABLES = "abc"


def expression(rng, names):
    left, right = rng.choice(names), rng.choice([*names, "1", "3"])
    return rng.choice([f"({left} + {right}) % 23", f"({left} * 5 + {right}) % 17", right])


def condition(rng, names):
    return rng.choice(["True", "False", *[f"{rng.choice(names)} % {rng.randint(2, 4)} == 0"] * 6])


def block(rng, names, depth, in_loop):
    lines = []
    for _ in range(rng.randint(1, 3)):
        kind = rng.choice(
            ["set", "set", "temporary", "jump", *["if", "if", "for", "unrolled", "while"] * (depth < 4)]
        )
        counter = f"i{depth}"
        if kind == "set":
            lines += [f"{rng.choice(VARIABLES)} = {expression(rng, names)}"]
        elif kind == "temporary":
            lines += [f"t{depth} = {expression(rng, names)}"]
            names = [*names, f"t{depth}"]
        elif kind == "jump":
            jump = rng.choice([f"return {expression(rng, names)}", *["break", "continue"] * 2 * in_loop])
            lines += [f"if {condition(rng, names)}: {jump}" if depth < 2 or rng.random() < 0.6 else jump]
        elif kind == "if":
            lines += [f"if {condition(rng, names)}:", *block(rng, names, depth + 1, in_loop)]
            lines += ["else:", *block(rng, names, depth + 1, in_loop)] if rng.random() < 0.5 else []
        else:
            bound = f"{rng.choice(names)} % 4"
            lines += {
                "for": [f"for {counter} in range({bound}):"],
                "unrolled": [f"for {counter} in (2, 5):"],
                "while": [f"{counter} = {bound}", f"while {counter} > 0:", f"    {counter} -= 1"],
            }[kind]
            lines += block(rng, [*names, counter], depth + 1, True)
    return [f"    {line}" for line in lines]


def random_function(seed):
    rng = random.Random(seed)
    body = [line for _ in range(2) for line in block(rng, ["n", *VARIABLES], 0, False)]
    source = "\n".join(
        ["def function(n):", "    a, b, c = n, 1, 2", *body, "    return a + 32 * b + 1024 * c\n"]
    )
    path, scope = f"<jumps {seed}>", {}
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
    exec(compile(source, path, "exec"), scope)
    return scope["function"], source


@triton.jit
def tabulate(out, function: tl.constexpr):
    tl.store(out + tl.program_id(0), function(tl.program_id(0)))


# In a constexpr_function, as in the prelude, a variable holds a constant until control flow forces a tensor on it.
@pytest.mark.parametrize("decorator", [triton.jit, triton.constexpr_function], ids=["jit", "constants"])
def test_random_jumps(decorator, backend):
    for seed in range(int(os.environ.get("JUMP_PROGRAMS", 150 if backend == "interp" else 6))):
        function, source = random_function(seed)
        out = np.zeros(24, np.int32)
        tabulate[(24,)](out, decorator(function))
        assert out.tolist() == [function(n) for n in range(24)], source
