"""Makes a failing program smaller, by edits that know nothing of meaning: the model refuses those that break it."""

import ast
import math
import re
import time
from dataclasses import replace

from model import run_model
from program import DTYPES
from tiles import Tile, Undefined

DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}


def places(node):
    """Every statement, expression and keyword below a node, outermost first: (parent, field, index or None)."""
    for field, value in ast.iter_fields(node):
        for index, child in reversed(list(enumerate(value))) if isinstance(value, list) else [(None, value)]:
            if isinstance(child, ast.stmt | ast.expr | ast.keyword) and field not in (
                "targets",
                "target",
                "decorator_list",
            ):
                if field != "func":
                    yield node, field, index
                yield from places(child)


def child_at(parent, field, index):
    return getattr(parent, field) if index is None else getattr(parent, field)[index]


def source_with(tree, parent, field, index, nodes):
    """The tree's text with one child replaced by none, one or several nodes."""
    old = getattr(parent, field)
    new = nodes[0] if index is None else [*old[:index], *nodes, *old[index + 1 :]]
    setattr(parent, field, new or [ast.Pass()] * (field == "body"))
    try:
        return ast.unparse(ast.fix_missing_locations(tree))
    finally:
        setattr(parent, field, old)


def types_of_expressions(program):
    """The dtype and shape of each tile, by its expression's text."""
    types = {}

    def observe(text, value):
        if type(value) is Tile:
            types[text] = DTYPE_NAMES[value.dtype], value.shape
        return value

    class Observer(ast.NodeTransformer):
        def visit(self, node):
            text = ast.unparse(node) if isinstance(node, ast.BinOp | ast.Call | ast.Compare) else None
            node = self.generic_visit(node)
            return ast.Call(ast.Name("observe", ast.Load()), [ast.Constant(text), node], []) if text else node

    run_model(
        replace(program, source=ast.unparse(Observer().visit(ast.parse(program.source)))), observe=observe
    )
    return types


def parts_of(node):
    """What could stand in an expression's place."""
    if isinstance(node, ast.Call):
        return [*node.args, *([node.func.value] if getattr(node.func, "attr", "") == "to" else [])]
    return [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]


def with_source(program, source):
    """Keeps only the functions and the parameters that the source uses."""
    tree = ast.parse(source)
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} | {"kernel"}
    arguments = {name: value for name, value in program.arguments.items() if name in used}
    tree.body = [function for function in tree.body if function.name in used]
    tree.body[-1].args.args = [ast.arg(name) for name in arguments]
    return replace(program, source=ast.unparse(tree), arguments=arguments)


def edits_at(program, tree, place, types):
    node = child_at(*place)
    edited = lambda nodes, program=program: with_source(program, source_with(tree, *place, nodes))
    parsed = lambda text: [ast.parse(text, mode="eval").body]
    if isinstance(node, ast.stmt | ast.keyword):
        yield edited([])
        for body in ("body", "orelse"):
            if getattr(node, body, None):
                yield edited(getattr(node, body))
        return
    text = ast.unparse(node)
    if isinstance(program.arguments.get(text), int):
        yield edited(parsed(str(program.arguments[text])))
    if text in types:
        dtype, shape = types[text]
        yield edited(parsed(f"tl.full({shape}, 1, tl.{dtype})"))
        offsets = f" + tl.reshape(tl.arange(0, {math.prod(shape)}), {shape})" if shape else ""
        for is_tame in (True, False) if "tl.load(y" not in text or len(text) > 90 else ():
            name, allocations = f"y{len(program.allocations)}", [*program.allocations, (dtype, is_tame)]
            wider = replace(
                program,
                arguments=program.arguments | {name: (len(allocations) - 1, 0)},
                allocations=allocations,
            )
            yield edited(parsed(f"tl.load({name}{offsets})"), wider)
    for part in parts_of(node):
        if not isinstance(part, ast.Tuple | ast.List):
            yield edited([part])


def launch_edits(program):
    for axis, extent in enumerate(program.grid):
        for smaller in {1, extent // 2, extent - 1} - {0, extent}:
            yield replace(program, grid=(*program.grid[:axis], smaller, *program.grid[axis + 1 :]))
    for name in program.options:
        yield replace(program, options={key: value for key, value in program.options.items() if key != name})
    if program.is_large:
        yield replace(program, is_large=False)


def weight(program):
    """Counts what does work: an edit that only adds constants and shapes may still be a gain."""
    words = re.findall(
        r"tl\.(?!u?int|b?float|full|reshape|arange)\w+|\b[a-z]\d+\b|[-+*/%&|^<>~=:]", program.source
    )
    return len(words), len(program.source)


def shrink(program, fails, seconds):
    """`fails(program, expected)` says whether the fault is still there."""
    deadline, tried = time.monotonic() + seconds, set()

    def still_fails(candidate):
        key = repr(candidate)
        if key in tried or time.monotonic() > deadline:
            return False
        tried.add(key)
        try:
            return fails(candidate, run_model(candidate))
        except (Undefined, SyntaxError):
            return False

    def sweep(program, kinds):
        """Goes through the places once; an edit that works leaves the next place at the same position."""
        position = 0
        while time.monotonic() < deadline:
            tree, types, limit = ast.parse(program.source), types_of_expressions(program), weight(program)
            for place in list(places(tree.body[-1]))[position:]:
                edits = edits_at(program, tree, place, types) if isinstance(child_at(*place), kinds) else []
                if better := next((e for e in edits if weight(e) < limit and still_fails(e)), None):
                    break
                position += 1
            else:
                break
            program = better
        return program

    program, before = with_source(program, program.source), None
    while program != before:
        before = program
        program = sweep(program, ast.stmt)
        while better := next(filter(still_fails, launch_edits(program)), None):
            program = better
        program = sweep(program, ast.AST)
    return program
