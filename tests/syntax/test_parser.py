"""The parser against CPython's `ast`. `STDLIB_FILES=all` compares the whole standard library."""

import ast
import os
import random
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from python_tree import describe

since_312 = pytest.mark.skipif(sys.version_info < (3, 12), reason="the oracle is older than this syntax")


@pytest.fixture
def parse(tool):
    def run(source):
        data = source.encode() if isinstance(source, str) else source
        done = subprocess.run([tool("dump_tree")], input=data, capture_output=True, timeout=60)
        assert done.returncode in (0, 1), done.stderr
        return done.stdout.decode()

    return run


def assert_same_tree(parse, data, label=None):
    expected, lines = list(describe(data)), parse(data).split("\n")[:-1]
    assert lines[0].startswith("0 MODULE"), (label, lines)
    for (depth, kind, span, details), line in zip(expected, lines):
        our_depth, our_kind, our_span, our_details = (line.split(" ", 3) + [""])[:4]
        if our_kind == "STRING" and b"\\N{" in bytes.fromhex(our_details):
            our_details = details  # characters' names are kept as written
        assert re.fullmatch(kind, our_kind), (label, line, kind, span)
        assert (int(our_depth), span and our_span, our_details) == (depth, span, details), (label, line)
    assert len(lines) == len(expected), label


@since_312
def test_standard_library(parse):
    root = Path(sysconfig.get_path("stdlib"))
    paths = sorted(p for p in root.rglob("*.py") if "site-packages" not in p.parts)
    if os.environ.get("STDLIB_FILES") != "all":
        paths = random.Random(0).sample(paths, 25)
    compared = 0
    for path in paths:
        try:
            next(describe(path.read_bytes()))
        except (SyntaxError, ValueError):
            continue  # Python's own tests keep some bad files
        assert_same_tree(parse, path.read_bytes(), path)
        compared += 1
    print(f"{compared} files compared")
    assert compared > 0.9 * len(paths)


RARE_SYNTAX = [
    "x = -2 ** -y ** z + (not a) * ~b @ c // d; y = not a < b is not c not in d and e or f",
    "a = b = yield; *c, (d, [e, *f]) = g, *h,; i: int; (j): int = 1; k.l[m] **= n; o >>= 1; p //= 2,",
    "x = 0x_fF, 0o17, 0b1_0, 1_000, 00, 1., .5, 1_0.0_1e-1_0, 1E5, 3j, 1e400, 1e-400, 0.1, 2**200, 1if x else 2",
    f"x = {2**127 - 1}, {2**127}, 0.{'0' * 400}1e400",
    r"""x = 'a\tb\101\x41\u00e9\U0001F600\q\0' "c" '''d'e''', b'\xff\u1234' Rb'\n', r'\'', '', u''""",
    "x = 'a\\\nb' '''c\r\nd\re'''",
    "x[a:b, ::c, :, ..., *d], x[*a], x[a,], x[(a := 1)], x[a := 1], x[:, None], x[lambda: 1 : 2]",
    "f(a, *b or c, d=1, *e, **f, g=2,); f(x for x in y); f(a := 1); f()()[0].b",
    "{**a, b: c}, {a, *b}, {}, {a: b for a, b in c if d if e async for f in g}, {a for a in b}, (), (a,), []",
    "lambda: 0; lambda a, /, b=1, *c, d, e=2, **f: (yield); lambda *, a: a if b else lambda: c",
    "@a.b(c)\n@(yield)\nasync def f(a: int = 1, /, *b: *T, c, **d: e) -> f:\n await x ** 2; return *a, b",
    "class A(B, *C, metaclass=D, **E): pass\nclass F: x = 1\nclass G(): ...",
    "def f[T: int, *Ts, **P](): pass\nclass A[T]: pass\ntype X[T] = list[T]\ntype = 1\ntype(x)",
    "with (a as b, c as (d, e),): pass\nwith (a, b): pass\nwith (a, b) as c, (d): pass\nwith (a := b): pass",
    "with (x for x in y): pass\nwith (*a, b): pass\nwith (): pass\nwith (yield): pass",
    "try: a\nexcept B as c: d\nexcept: e\nelse: f\nfinally: g\ntry: a\nexcept* (B, C): d",
    "for a, in b, c: pass\nelse: pass\nwhile a := b: break\nelse: continue\nasync for a.b in c: pass",
    "if a: b\nelif c: d\nelif e: f\nelse:\n  if g: h",
    "import a.b as c, d\nfrom ... import (a as b, c,)\nfrom .a.b import *\ndel a, (b, c[0]),\nglobal a, b",
    "raise; raise a from b; assert a, b;",
    "match a, b:\n case 1 | -2 | 3 + 4j | 'a' 'b' | None: pass\n case [a, *_] | (b, *c) as d if e: pass\n"
    " case {'a': b as c, d.e: _, **f}: pass\n case A(b, c=[d as e]), *f: pass\n case _: pass\n"
    "match = match(x)\nmatch[a]: int\nmatch (x):\n case case: pass",
    """f'a{b}c{{d}}{e!r:>{f}.{g}}' 'h' f"{i=}{j = !s}{k=:3}{l:=5}{(m := 1)}{n!=o}" rf'\\d{p}\\{q}' """,
    """f'{f'{a + "}"}'}{b, c}{ {d: e}[f] }{(lambda: 1)()}{g:}' f''; f'''{\n a # b\n}\\n''' """,
    "if a:\n\tif b:\n\t\tc\n\n  # comment\n\f\td = 1 + \\\n 2\ne = (1,\n\n# comment\n  2)",
    "größe = 変数 + µ * ϵ + 𝐱  # é",
    "",
    "# only a comment",
]


@since_312
@pytest.mark.parametrize("source", RARE_SYNTAX, ids=range(len(RARE_SYNTAX)))
def test_rare_syntax(parse, source):
    assert_same_tree(parse, source.encode())


def test_type_parameter_defaults(parse):
    assert "PARAMETER 8:9 T 1 0\n3 NAME 12:15 int" in parse("class A[T = int]: pass")


CLEAN = 'def größe(x):\n    """Doc\n    string."""\n    return x + \\\n        1  # é\n'


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.rstrip().encode(),
        ("# -*- coding: latin-1 -*-\n" + CLEAN).encode("latin-1"),
        ("#!/usr/bin/env python\r\n# vim: set fileencoding=cp1252 :\n" + CLEAN).encode("cp1252"),
        ("# coding=UTF_8\n" + CLEAN).encode(),
    ],
)
def test_source_as_people_save_it(parse, data):
    without_spans = lambda dump: re.sub(r" \d+:\d+", "", dump)
    assert without_spans(parse(data)) == without_spans(parse(CLEAN))


def test_indented_piece_of_a_file(parse):
    piece = "    @jit\n    def f():\n        x = '''\nleft'''\n# comment\n        return x\n  rest = $"
    assert [line.split()[1:3] for line in parse(piece).splitlines() if line[0] in "12"] == [
        ["FUNCTION", "13:72"],
        ["NAME", "5:8"],
        ["ASSIGN", "30:45"],
        ["RETURN", "64:72"],
    ]


@pytest.mark.parametrize(
    "source, place, cause",
    [
        ("x = (1,\ny = 2", "1:5", "this '(' is never closed"),
        ("x = [1)", "1:7", "')' does not match the '[' on line 1"),
        ("x = 1)", "1:6", "unmatched ')'"),
        ("x = 'abc\ny = 1", "1:5", "this string is never closed"),
        ("x = f'{a'", "1:9", "this string is never closed"),
        ("x = f'a}'", "1:8", "a single '}'"),
        ("x = f'{a!x}'", "1:10", "expected 'r', 's' or 'a'"),
        ("x = '\\x4'", "1:6", "2 hexadecimal digits"),
        ("x = b'é'", "1:5", "only ASCII"),
        ("x = b'a' 'b'", "1:10", "cannot be joined"),
        ("x = 012", "1:5", "may not begin with 0"),
        ("x = 1_", "1:5", "invalid number"),
        ("x = 0x", "1:5", "invalid number"),
        ("é = “a”", "1:5", "invalid character '“' (U+201C)"),
        ("x = 1 \\ 2", "1:7", "backslash"),
        ("x = $", "1:5", "invalid character '$'"),
        ("x = \0", "1:5", "U+0000"),
        ("if x\n  y", "1:5", "expected ':'"),
        ("if x:\ny", "2:1", "expected an indented block"),
        ("x\n  y", "2:3", "unexpected indentation"),
        ("if x:\n    y\n  z", "3:3", "matches that of no enclosing block"),
        ("if x:\n\ty\n        z", "3:9", "mixes tabs and spaces"),
        ("f(x) = 1", "1:1", "cannot assign to a call"),
        ("a, b += 1", "1:1", "takes one target"),
        ("f(a b)", "1:5", "expected ',' or ')', not 'b'"),
        ("f(a=1, b)", "1:8", "may not follow a keyword argument"),
        ("def f(a=1, b): pass", "1:12", "'b' needs a default value"),
        ("x = {a: 1, b}", "1:12", "either every item has a key"),
        ("x = a + not b", "1:9", "expected an expression, not 'not'"),
        ("try: a\nb", "2:1", "expected 'except' or 'finally'"),
        ("print 'a'", "1:7", "expected the end of the line"),
        (b"x = '\xe9'", "1:6", "byte 0xE9 is not UTF-8"),
        (b"# coding: nonsense\n", "1:11", "unknown encoding 'nonsense'"),
    ],
)
def test_errors(parse, source, place, cause):
    with pytest.raises((SyntaxError, ValueError)):
        ast.parse(source)
    first_line = parse(source).splitlines()[0]
    assert first_line.startswith(f"input.py:{place}: error: ") and cause in first_line


NESTED = dict(
    parentheses=lambda n: "(" * n + "x" + ")" * n,
    calls=lambda n: "f(a or b and c < d | e & g << h + i * " * n + "x" + ")" * n,
    signs=lambda n: "-" * n + "x",
    powers=lambda n: "x ** " * n + "x",
    lambdas=lambda n: "lambda: " * n + "x",
    conditionals=lambda n: "a if b else " * n + "x",
    fstrings=lambda n: "f'{" * n + "x" + "}'" * n,
    blocks=lambda n: "".join(" " * i + "if x:\n" for i in range(n)) + " " * n + "y",
)
CHAINED = dict(
    sums=lambda n: "x" + " + x" * n,
    attributes=lambda n: "x" + ".y" * n,
    branches=lambda n: "if x: y\n" + "elif x: y\n" * n,
)


@pytest.mark.parametrize("form", NESTED)
def test_nesting_limit(parse, form):
    assert parse(NESTED[form](95)).startswith("0 MODULE")
    assert "nested too deeply" in parse(NESTED[form](2000))


@pytest.mark.parametrize("form", CHAINED)
def test_chain_limit(parse, form):
    assert parse(CHAINED[form](990)).startswith("0 MODULE")
    assert "chain is too long" in parse(CHAINED[form](100_000))


def test_size_limit(parse):
    assert "too long: the limit is 4 MiB" in parse("x = 1\n" * 800_000)
