"""Describes CPython's tree of a source in the form that tests/tools/dump_tree.c prints ours in."""

import ast
import io
import re
import tokenize
import warnings
from typing import NamedTuple

OPERATORS = dict(
    Add="+", Sub="-", Mult="*", MatMult="@", Div="/", FloorDiv="//", Mod="%", Pow="**", LShift="<<", RShift=">>",
    BitAnd="&", BitOr="|", BitXor="^", Eq="==", NotEq="!=", Lt="<", LtE="<=", Gt=">", GtE=">=", Is="is",
    IsNot="is not", In="in", NotIn="not in", And="and", Or="or", Not="not", USub="-", UAdd="+", Invert="~",
)  # fmt: skip

# Nodes that differ only in name: our kind, and the fields that hold the children.
PLAIN = dict(
    Module="MODULE body", Tuple="TUPLE elts", List="LIST elts", Set="SET elts", Starred="STARRED value",
    ListComp="LIST_COMPREHENSION elt generators", SetComp="SET_COMPREHENSION elt generators",
    GeneratorExp="GENERATOR elt generators", IfExp="CONDITIONAL test body orelse", NamedExpr="NAMED target value",
    Call="CALL func args keywords", Subscript="SUBSCRIPT value slice", Await="AWAIT value", Yield="YIELD value",
    YieldFrom="YIELD_FROM value", Expr="EXPRESSION value", Assign="ASSIGN targets value", Return="RETURN value",
    AnnAssign="ANNOTATED_ASSIGN target annotation value", Pass="PASS", Break="BREAK", Continue="CONTINUE",
    With="WITH items body", AsyncWith="ASYNC_WITH items body", withitem="AS context_expr optional_vars",
    Assert="ASSERT test msg", Import="IMPORT names", Delete="DELETE targets", Raise="RAISE exc cause",
    Match="MATCH subject cases", match_case="CASE pattern guard body",
)  # fmt: skip


class Made(NamedTuple):
    """A node of ours. Its span is that of `like`, and is not compared if that is None."""

    kind: str
    like: object = None
    details: tuple = ()
    children: tuple = ()


def symbol(operator):
    return OPERATORS[type(operator).__name__]


def constant(value, like=None):
    if value is None or value is ... or isinstance(value, bool):
        return Made(repr(value).upper(), like)
    if isinstance(value, int):
        return Made("INTEGER", like, [f"{value:032x}" if value < 2**127 else "large"])
    if isinstance(value, float | complex):
        return Made("FLOAT" if isinstance(value, float) else "IMAGINARY", like, [f"{abs(value):.17g}"])
    if isinstance(value, bytes):
        return Made("BYTES", like, [value.hex()])
    return Made("STRING", like, [value.encode(errors="surrogatepass").hex()])


def name(text):
    return Made("NAME", None, [text or "_"])


def chain(kind, operator, operands):
    first, *rest = operands
    for operand in rest:
        first = Made(kind, None, [operator], [first, operand])
    return first


def fstring(node, like):
    parts = []
    for part in node.values:
        if isinstance(part, ast.FormattedValue):
            spec = part.format_spec and fstring(part.format_spec, None)
            parts.append(Made("FORMATTED", None, [max(part.conversion, 0)], [part.value, spec]))
        elif parts and isinstance(parts[-1], str):
            parts[-1] += part.value
        elif part.value:
            parts.append(part.value)
    return Made("FSTRING", like, children=[constant(p) if isinstance(p, str) else p for p in parts])


def parameters(arguments):
    def one(node, kind, default=None):
        details = [node.arg, kind, int(node.annotation is not None)]
        return Made("PARAMETER", node, details, [node.annotation, default])

    leading = [(a, 0) for a in arguments.posonlyargs] + [(a, 1) for a in arguments.args]
    defaults = [None] * (len(leading) - len(arguments.defaults)) + arguments.defaults
    return [
        [one(*pair, default) for pair, default in zip(leading, defaults)],
        arguments.vararg and one(arguments.vararg, 2),
        [one(a, 3, default) for a, default in zip(arguments.kwonlyargs, arguments.kw_defaults)],
        arguments.kwarg and one(arguments.kwarg, 4),
    ]


def convert_pattern(n):
    match n:
        case ast.MatchValue():
            return convert(n.value)
        case ast.MatchSingleton():
            return constant(n.value, n)
        case ast.MatchSequence():
            return Made("(TUPLE|LIST)", n, children=n.patterns)
        case ast.MatchStar():
            return Made("STARRED", n, children=[name(n.name)])
        case ast.MatchOr():
            return chain("BINARY", "|", n.patterns)
        case ast.MatchAs():
            return Made("AS", n, children=[n.pattern, name(n.name)]) if n.pattern else name(n.name)
        case ast.MatchMapping():
            pairs = [*zip(n.keys, n.patterns), *([[name(n.rest)]] if n.rest else [])]
            return Made("DICT", n, children=[Made("PAIR", children=list(pair)) for pair in pairs])
        case ast.MatchClass():
            keywords = [Made("KEYWORD", None, [k], [p]) for k, p in zip(n.kwd_attrs, n.kwd_patterns)]
            return Made("CALL", n, children=[n.cls, n.patterns, keywords])


def convert(n):
    kind = type(n).__name__
    prefix = "ASYNC_" if kind.startswith("Async") or getattr(n, "is_async", 0) else ""
    type_parameters = getattr(n, "type_params", [])
    if kind in PLAIN:
        ours, *fields = PLAIN[kind].split()
        return Made(ours, n, children=[getattr(n, field) for field in fields])
    match kind.removeprefix("Async"):
        case "Name":
            return Made("NAME", n, [n.id])
        case "Constant":
            return constant(n.value, n)
        case "JoinedStr":
            return fstring(n, n)
        case "Dict":
            return Made("DICT", n, children=[Made("PAIR", children=[k, v]) for k, v in zip(n.keys, n.values)])
        case "DictComp":
            return Made("DICT_COMPREHENSION", n, (), [Made("PAIR", children=[n.key, n.value]), n.generators])
        case "comprehension":
            return Made(prefix + "FOR_CLAUSE", children=[n.target, n.iter, n.ifs])
        case "UnaryOp":
            return Made("UNARY", n, [symbol(n.op)], [n.operand])
        case "BinOp":
            return Made("BINARY", n, [symbol(n.op)], [n.left, n.right])
        case "AugAssign":
            return Made("AUGMENTED_ASSIGN", n, [symbol(n.op)], [n.target, n.value])
        case "BoolOp":
            return chain("LOGICAL", symbol(n.op), n.values)._replace(like=n)
        case "Compare":
            links = [Made("COMPARISON", None, [symbol(op)], [c]) for op, c in zip(n.ops, n.comparators)]
            return Made("COMPARE", n, children=[n.left, links])
        case "Lambda":
            return Made("LAMBDA", n, children=[parameters(n.args), Made("RETURN", children=[n.body])])
        case "Attribute":
            return Made("ATTRIBUTE", n, [n.attr], [n.value])
        case "keyword":
            return Made("KEYWORD", n, [n.arg or "-"], [n.value])
        case "Slice":
            return Made("SLICE", n, [int(bool(n.lower)), int(bool(n.upper))], [n.lower, n.upper, n.step])
        case "If" | "While":
            return Made(kind.upper(), n, [len(n.orelse)], [n.test, n.body, n.orelse])
        case "For":
            return Made(prefix + "FOR", n, [len(n.orelse)], [n.target, n.iter, n.body, n.orelse])
        case "Try" | "TryStar":
            star = int(kind == "TryStar")
            handlers = [Made("HANDLER", h, [h.name or "-", star], [h.type, h.body]) for h in n.handlers]
            return Made("TRY", n, [len(n.finalbody)], [n.body, handlers, n.orelse, n.finalbody])
        case "FunctionDef":
            children = [n.decorator_list, type_parameters, parameters(n.args), n.returns, n.body]
            return Made(prefix + "FUNCTION", n, [n.name, len(type_parameters)], children)
        case "ClassDef":
            children = [n.decorator_list, type_parameters, n.bases, n.keywords, n.body]
            return Made("CLASS", n, [n.name, len(n.decorator_list)], children)
        case "TypeAlias":
            children = [type_parameters, Made("RETURN", children=[n.value])]
            return Made("TYPE_ALIAS", n, [n.name.id, len(type_parameters)], children)
        case "TypeVar" | "TypeVarTuple" | "ParamSpec":
            bound = getattr(n, "bound", None)
            details = [n.name, dict(TypeVar=1, TypeVarTuple=2, ParamSpec=4)[kind], int(bool(bound))]
            return Made("PARAMETER", None, details, [bound, getattr(n, "default_value", None)])
        case "ImportFrom":
            return Made("IMPORT_FROM", n, ["." * n.level + (n.module or "")], n.names)
        case "alias":
            return Made("ALIAS", n, [n.name, n.asname or "-"])
        case "Global" | "Nonlocal":
            return Made(kind.upper(), n, children=[name(text) for text in n.names])
    return convert_pattern(n)


def describe(data):
    """Yields (depth, kind, span or None, details) for each node of a file, given as bytes."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tree = ast.parse(data)
    encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
    text = data.decode(encoding).encode()
    starts = [0, *(found.end() for found in re.finditer(rb"\r\n|\r|\n", text))]
    pending = [(0, tree)]
    while pending:
        depth, node = pending.pop()
        if isinstance(node, list):
            pending += [(depth, item) for item in reversed(node) if item]
            continue
        made = node if isinstance(node, Made) else convert(node)
        like, span = made.like, None
        if hasattr(like, "lineno"):
            span = f"{starts[like.lineno - 1] + like.col_offset}:{starts[like.end_lineno - 1] + like.end_col_offset}"
        yield depth, made.kind, span, " ".join(map(str, made.details))
        pending.append((depth + 1, list(made.children)))
