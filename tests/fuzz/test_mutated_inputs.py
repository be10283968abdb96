"""A short seeded stand-in for libFuzzer: no mutation of a sound input may crash, or be blamed on tilec itself.

`python tests/fuzz/test_mutated_inputs.py FOLDER COUNT` writes such inputs, to start a libFuzzer corpus with."""

import io
import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

SOURCES = {path.stem: path.read_bytes() for path in sorted((Path(__file__).parent / "seeds").iterdir())}
TOKEN = re.compile(rb'"[^"\n]*"|\w+(?:\.\w+)*|\s+|\*\*|//|[<>=!+]=|<<|>>|.', re.DOTALL)
VALUES = [
    *b'0 1 -1 3 64 2147483648 1<<64 1e99 None True () (1,2) [] "" ... x n i v tl tl.int1 tl.float64 tl.uint64'.split(),
    *b"tl.arange(0,2) x[None] (n>0) (n,n) tl.sum tl.full((2,2,2),1,tl.int8) range(3) kernel tl.float8e5".split(),
]
OPERATORS = b"+ - * / // % ** << >> & | ^ < == @ ,".split()


def arrays():
    for version, dtype, order in [((1, 0), "<f4", "C"), ((2, 0), ">i2", "F"), ((3, 0), "?", "C")]:
        np.lib.format.write_array(file := io.BytesIO(), np.ones((2, 3), dtype, order), version)
        yield file.getvalue()


def mutate(chance, data):
    """Mostly swaps a name, number or operator for another, so that the result gets past the parser."""
    tokens = TOKEN.findall(data)
    body = next((i for i, token in enumerate(tokens) if token == b"def"), 1)
    for _ in range(chance.choice([1, 1, 1, 2, 3])):
        words = [i for i in range(body, len(tokens)) if tokens[i][:1].isalnum() and len(tokens[i]) < 40]
        at, roll = chance.choice(words), chance.random()
        if roll < 0.75:
            tokens[at] = chance.choice(VALUES) if roll < 0.45 else tokens[chance.choice(words)]
        elif roll < 0.9:
            tokens[at] += b" " + chance.choice(OPERATORS) + b" " + chance.choice(VALUES)
        else:
            tokens[chance.randrange(1, len(tokens))] = chance.randbytes(chance.randrange(3))
    mutated = b"".join(tokens)
    return mutated[: chance.randrange(len(mutated))] if chance.random() < 0.03 else mutated


def write_inputs(folder, count, seed=0):
    chance, seeds = random.Random(seed), [*SOURCES.values()] * 4 + [*arrays()]
    paths = [folder / f"{seed}-{i}" for i in range(count)]
    for i, path in enumerate(paths):
        path.write_bytes(seeds[i] if i < len(seeds) else mutate(chance, chance.choice(seeds)))
    return paths


@pytest.mark.parametrize("name", SOURCES)
def test_seed_compiles(tool, tmp_path, name):
    (tmp_path / "k.py").write_bytes(SOURCES[name])
    arguments = dict(
        control="fp32[] 100 0.5 32",
        gluon="fp16[] fp32[] 100",
        memory="fp32[] fp16[] i32[] fp32[] 100 64 32",
        shapes="fp32[] i32[] 32",
        tensorir="",
        top_level="fp32[] 100",
    )
    subprocess.run(
        [tool("tilec"), "emit", tmp_path / "k.py", *arguments[name].split(), "--format=ptx"], check=True
    )


def test_mutations(tool, tmp_path):
    done = subprocess.run(
        [tool("fuzz_input"), *write_inputs(tmp_path, 1500)], capture_output=True, timeout=600
    )
    last = Path(done.stdout.split()[-1].decode())
    assert done.returncode == 0, (
        f"{done.stderr.decode(errors='replace')}\n{last.read_bytes().decode('latin-1')}"
    )


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(exist_ok=True)
    write_inputs(Path(sys.argv[1]), int(sys.argv[2]))
