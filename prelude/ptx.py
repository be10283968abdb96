"""Inline PTX where there is no GPU to run it: straight-line arithmetic, translated one instruction at a time.

A register is a tensor with one element for each run of the text. It keeps the type that it was last written in,
and an instruction reads its bits in the type that the instruction names. Sections are those of the PTX ISA."""

from . import core, ir, libdevice, math

_TYPE_NAMES = "pred b8 b16 b32 b64 u8 u16 u32 u64 s8 s16 s32 s64 f16 bf16 f32 f64 tf32 e4m3 e5m2".split()
_TYPES = (
    core.int1,
    *(core.uint8, core.uint16, core.uint32, core.uint64) * 2,
    *(core.int8, core.int16, core.int32, core.int64),
    *(core.float16, core.bfloat16, core.float32, core.float64, core.float32, core.float8e4nv, core.float8e5),
)
_PAIR_NAMES = "f16x2 bf16x2 e4m3x2 e5m2x2".split()
_COMPARISONS = "eq ne lt le gt ge lo ls hi hs equ neu ltu leu gtu geu num nan".split()
_WITHOUT_EFFECT = "griddepcontrol. prefetch. nanosleep.".split()
_DIRECTED = "rz rm rp".split()
_TO_WHOLE = "rni rzi rmi rpi".split()


# ---- Bits ----


def _unsigned(bits):
    return core.get_int_dtype(bits, False)


def _bits(x):
    return x.to(_unsigned(x.dtype.primitive_bitwidth), bitcast=True) if x.dtype.is_floating() else x


def _as(x, dtype):
    """A register's low bits. One that is too narrow is extended as its own type says."""
    bits = _bits(x).to(_unsigned(dtype.primitive_bitwidth))
    return bits.to(dtype, bitcast=True)


def packed(parts):
    """One word, with the first part in its lowest bits."""
    width = max(parts[0].dtype.primitive_bitwidth, 8) if not parts[0].dtype.is_ptr() else 64
    if len(parts) == 1:
        return parts[0].to(core.uint64) if parts[0].dtype.is_ptr() else parts[0]
    word = _unsigned(width * len(parts))
    return sum([_as(part, _unsigned(width)).to(word) << (width * i) for i, part in enumerate(parts)])


def unpacked(word, dtype, count):
    if dtype.is_ptr():
        return [_as(word, core.uint64).to(dtype)]
    width = max(dtype.primitive_bitwidth, 8)
    return [_as(_as(word, _unsigned(width * count)) >> (width * i), dtype) for i in range(count)]


# ---- Instructions (9.7). Each takes its modifiers, and its operands in their types. ----


def _wide(x):
    return x.to(core.get_int_dtype(2 * x.dtype.primitive_bitwidth, x.dtype.is_int_signed()))


def _rounded(name, exact):
    """An operation that floats may ask to have rounded up, down or toward zero."""

    return lambda modifiers, *operands: _round(name, exact, modifiers, operands)


def _round(name, exact, modifiers, operands):
    for modifier, suffix in zip(_DIRECTED, ("rz", "rd", "ru")):
        if modifier in modifiers:
            return getattr(libdevice, f"{name}_{suffix}")(*operands)
    return exact(*operands)


def _mul(modifiers, a, b):
    if a.dtype.is_floating():
        return _round("mul", ir.mul, modifiers, (a, b))
    if "wide" in modifiers:
        return _wide(a) * _wide(b)
    return ir.mul_high(a, b) if "hi" in modifiers else a * b


def _mad(modifiers, a, b, c):
    return _round("fma", ir.fma, modifiers, (a, b, c)) if a.dtype.is_floating() else _mul(modifiers, a, b) + c


def _approximate(function):
    return lambda modifiers, a: function(a if a.dtype.is_fp64() else a.to(core.float32)).to(a.dtype)


def _funnel_shift(modifiers, low, high, amount):
    amount = (amount & 31 if "wrap" in modifiers else ir.min(amount, 32)).to(core.uint64)
    both = packed([low, high])
    return (both << amount >> 32 if "l" in modifiers else both >> amount).to(core.uint32)


def _shift(function):
    """An amount beyond the width counts as the width."""
    return lambda modifiers, a, amount: function(a, ir.min(amount, a.dtype.primitive_bitwidth).to(a.dtype))


def _lop3(modifiers, a, b, c, table):
    result = a & 0
    for row in range(8):
        picked = (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        result |= picked & -(table >> row & 1)
    return result


def _prmt(modifiers, a, b, selectors):
    both, parts = packed([a, b]), []
    for i in range(4):
        byte = (both >> (8 * (selectors >> (4 * i) & 7))).to(core.int8)
        parts += [core.where(selectors >> (4 * i) & 8 != 0, byte >> 7, byte)]
    return packed(parts)


def _field(x, position, length):
    """The position, and as much of the length as lies inside x, in x's type."""
    width = x.dtype.primitive_bitwidth
    position = ir.min(position & 255, width)
    return position.to(x.dtype), ir.min(length & 255, width - position).to(x.dtype)


def _bfe(modifiers, a, position, length):
    first, kept = _field(a, position, length)
    spare = a.dtype.primitive_bitwidth - kept
    extracted = core.where(kept == 0, a >> a.dtype.primitive_bitwidth, a << (spare - first) >> spare)
    return core.where(length & 255 == 0, 0, extracted)


def _bfi(modifiers, a, b, position, length):
    first, kept = _field(a, position, length)
    mask = ((1 << kept) - 1) << first
    return (b & ~mask) | ((a << first) & mask)


def _setp(modifiers, a, b, *other):
    test = [modifier for modifier in modifiers if modifier in _COMPARISONS][0]
    is_unordered = (a != a) | (b != b)
    answers = (a == b, (a < b) | (a > b), a < b, a <= b, a > b, a >= b)
    answers = (*answers, *answers[2:], *[answer | is_unordered for answer in answers])
    holds = (*answers, ~is_unordered, is_unordered)[_COMPARISONS.index(test)]
    for name in ("and", "or", "xor"):
        holds = getattr(ir, name)(holds, *other) if name in modifiers else holds
    return holds


def _extreme(name):
    return lambda modifiers, a, b: _pick(
        getattr(ir, f"{name}_or_nan" if "NaN" in modifiers else name), modifiers, a, b
    )


def _pick(function, modifiers, a, b):
    if "xorsign" not in modifiers:
        return function(a, b)
    size = function(ir.abs(a), ir.abs(b))
    return core.where((_bits(a) ^ _bits(b)) >> (a.dtype.primitive_bitwidth - 1) != 0, -size, size)


def _plain(function):
    return lambda modifiers, *operands: function(*operands)


_FLOATING = "rn rz rm rp ftz sat relu"

# For each: its function; a letter for the type of each operand (the instruction's own, 32 bits unsigned, a
# predicate, that of a product); and the modifiers that it knows.
_INSTRUCTIONS = {
    "add": (_rounded("add", ir.add), "tt", _FLOATING),
    "sub": (_rounded("sub", ir.sub), "tt", _FLOATING),
    "mul": (_mul, "tt", f"{_FLOATING} lo hi wide"),
    "mad": (_mad, "ttw", f"{_FLOATING} lo hi wide"),
    "fma": (_mad, "ttt", _FLOATING),
    "div": (_rounded("div", ir.div), "tt", f"{_FLOATING} approx full"),
    "rem": (_plain(ir.rem), "tt", ""),
    "neg": (_plain(ir.neg), "t", "ftz"),
    "abs": (_plain(ir.abs), "t", "ftz"),
    "min": (_extreme("min"), "tt", "ftz NaN xorsign abs"),
    "max": (_extreme("max"), "tt", "ftz NaN xorsign abs"),
    "copysign": (_plain(lambda sign, size: libdevice.copysign(size, sign)), "tt", ""),
    "rcp": (_rounded("rcp", lambda a: ir.div(1.0, a)), "t", f"{_FLOATING} approx"),
    "sqrt": (_rounded("sqrt", ir.sqrt), "t", f"{_FLOATING} approx"),
    "rsqrt": (_approximate(math.rsqrt), "t", "approx ftz"),
    "sin": (_approximate(math.sin), "t", "approx ftz"),
    "cos": (_approximate(math.cos), "t", "approx ftz"),
    "ex2": (_approximate(math.exp2), "t", "approx ftz"),
    "lg2": (_approximate(math.log2), "t", "approx ftz"),
    "tanh": (_approximate(libdevice.tanh), "t", "approx"),
    "and": (_plain(lambda a, b: a & b), "tt", ""),
    "or": (_plain(lambda a, b: a | b), "tt", ""),
    "xor": (_plain(ir.xor), "tt", ""),
    "not": (_plain(lambda a: ~a), "t", ""),
    "lop3": (_lop3, "tttt", ""),
    "shl": (_shift(ir.shl), "tu", ""),
    "shr": (_shift(ir.shr), "tu", ""),
    "shf": (_funnel_shift, "ttu", "l r wrap clamp"),
    "popc": (_plain(ir.count_ones), "t", ""),
    "clz": (_plain(ir.leading_zeros), "t", ""),
    "prmt": (_prmt, "ttt", ""),
    "bfe": (_bfe, "tuu", ""),
    "bfi": (_bfi, "ttuu", ""),
    "setp": (_setp, "ttp", " ".join([*_COMPARISONS, "and or xor ftz"])),
    "selp": (_plain(lambda a, b, choice: core.where(choice, a, b)), "ttp", ""),
}


def _flushed(x, modifiers):
    if "ftz" not in modifiers or not x.dtype.is_floating():
        return x
    return core.where(ir.abs(x) < 2.0 ** (1 - x.dtype.exponent_bias), x * 0, x)


def _finished(x, modifiers):
    if "sat" in modifiers and x.dtype.is_floating():
        x = ir.min(ir.max(x, 0.0), 1.0)
    return _flushed(ir.max_or_nan(x, 0.0) if "relu" in modifiers else x, modifiers)


def _convert(modifiers, x, dtype):
    """One element of a `cvt` (9.7.9.21)."""
    for modifier, function in zip(_TO_WHOLE, (ir.round_even, ir.truncate, ir.floor, ir.ceil)):
        x = function(x) if modifier in modifiers else x
    if "rna" in modifiers:
        return core.where(x == x, ((_bits(x) + 0x1000) & 0xFFFFE000).to(dtype, bitcast=True), x)
    if "sat" in modifiers and x.dtype.is_int() and dtype.is_int():
        x = ir.max(x, max(x.dtype.get_int_min_value(), dtype.get_int_min_value()))
        x = ir.min(x, min(x.dtype.get_int_max_value(), dtype.get_int_max_value()))
    return x.to(dtype, fp_downcast_rounding="rtz" if "rz" in modifiers else None)


# ---- The text ----


class _Registers:
    names: tuple
    values: tuple

    def read(self, text, dtype):
        if text.startswith("!"):
            return ~self.read(text[1:], dtype)
        if text in self.names:
            return _as(self.values[self.names.index(text)], dtype)
        if text[0] not in "-0123456789":
            raise NotImplementedError(f"inline PTX reads '{text}', which has a value only on a GPU")
        if text[:2].lower() in ("0f", "0d"):
            literal = _as(
                core.cast(int(text[2:], 16), core.uint64), core.float32 if len(text) == 10 else core.float64
            )
            return literal.to(dtype) if dtype.is_floating() else _as(literal, dtype)
        if dtype.is_floating():
            return core.full([], float(text), dtype)
        digits = text.replace("U", "")
        is_octal = digits.startswith("0") and digits[1:2] in "01234567"
        return _as(core.cast(int(digits, 8 if is_octal else 0), core.int64), dtype)

    def written(self, name, value, guard):
        if guard is not None and name in self.names:
            value = core.where(guard, value, self.read(name, value.dtype))
        return _Registers((name, *self.names), (value, *self.values))


def _type_named(name):
    """The type of an element, and how many a register holds."""
    count = 2 if name in _PAIR_NAMES else 1
    return _TYPES[_TYPE_NAMES.index(name[:-2] if count == 2 else name)], count


def _read_elements(registers, text, dtype, count):
    if count == 1:
        return [registers.read(text, dtype)]
    return unpacked(registers.read(text, _unsigned(count * dtype.primitive_bitwidth)), dtype, count)


def _move(registers, dtype, operands, writes_vector):
    """Returns the values of the leading operands. Either side may be a vector in braces."""
    part = _unsigned(dtype.primitive_bitwidth // (len(operands) - 1)) if len(operands) > 2 else dtype
    if writes_vector:
        return unpacked(registers.read(operands[-1], dtype), part, len(operands) - 1)
    return [packed([registers.read(text, part) for text in operands[1:]])]


def _conversion(registers, modifiers, types, operands):
    """Of two sources for a pair, the first goes to the upper half."""
    (to, _), (source, count) = [_type_named(name) for name in types]
    elements = [x for text in operands[:0:-1] for x in _read_elements(registers, text, source, count)]
    if to.is_fp8():
        return packed([_finished(_flushed(x, modifiers), modifiers).to(to) for x in elements])
    return packed([_finished(_convert(modifiers, _flushed(x, modifiers), to), modifiers) for x in elements])


def _arithmetic(registers, function, letters, modifiers, type_name, operands):
    dtype, count = _type_named(type_name)
    product = _wide(core.full([], 0, dtype)).dtype if "wide" in modifiers else dtype
    types = [{"t": dtype, "u": core.uint32, "p": core.int1, "w": product}[letter] for letter in letters]
    columns = [_read_elements(registers, text, kind, count) for text, kind in zip(operands[1:], types)]
    results = [function(modifiers, *[_flushed(x, modifiers) for x in row]) for row in zip(*columns)]
    return packed([_finished(result, modifiers) for result in results])


def _is_known(name, modifiers, types, operand_count):
    if name == "mov":
        return len(types) == 1 and not modifiers and operand_count in (2, 3, 5)
    if name == "cvt":
        is_to_float8, is_from_integer = (
            types[:1] in (["e4m3x2"], ["e5m2x2"]),
            types[-1:] and types[-1][0] in "us",
        )
        known = "rna" if "tf32" in types else "rn satfinite relu" if is_to_float8 else "rn rz ftz sat relu"
        known = ["rn", "sat"] if is_from_integer else [*known.split(), *_TO_WHOLE]
        return len(types) == 2 and all([modifier in known for modifier in modifiers])
    function, letters, known = _INSTRUCTIONS.get(name, (None, "", ""))
    fits = operand_count - 1 == len(letters) or (name == "setp" and operand_count == 3)
    if function is None or len(types) != 1 or not fits or ("sat" in modifiers and types[0][0] == "s"):
        return False
    return all([modifier in known.split() for modifier in modifiers])


def _execute(registers, statement):
    words = statement.replace(",", " ").replace("{", " ").replace("}", " ").split()
    if not words or words[0].startswith((".reg", *_WITHOUT_EFFECT)):
        return registers
    guard = registers.read(words[0][1:], core.int1) if words[0].startswith("@") else None
    opcode, *operands = words if guard is None else words[1:]
    name, *suffixes = opcode.split(".")
    types = [suffix for suffix in suffixes if suffix in _TYPE_NAMES or suffix in _PAIR_NAMES]
    modifiers = [suffix for suffix in suffixes if suffix not in types]
    if not _is_known(name, modifiers, types, len(operands)) or "|" in statement:
        raise NotImplementedError(f"the PTX instruction '{opcode}' runs only on a GPU")
    if name == "mov":
        writes_vector = statement.split(opcode)[1].split()[0].startswith("{")
        results = _move(registers, _type_named(types[0])[0], operands, writes_vector)
    elif name == "cvt":
        results = [_conversion(registers, modifiers, types, operands)]
    else:
        results = [_arithmetic(registers, *_INSTRUCTIONS[name][:2], modifiers, types[0], operands)]
    for destination, result in zip(operands, results):
        registers = registers.written(destination, result, guard)
    return registers


def _without_comments(text):
    text = " ".join([line.split("//")[0] for line in text.split("\n")])
    first, *rest = text.split("/*")
    return " ".join([first, *[piece.split("*/")[-1] for piece in rest]])


def run(text, constraints, output_count, inputs):
    """The output registers, given the input registers. They are numbered $0, $1... with the outputs first."""
    constraints = [constraint for constraint in constraints.replace(",", " ").split() if constraint[0] != "~"]
    count = output_count + len(inputs)
    assert len(constraints) == count, (
        f"the operands fill {count} registers, but {len(constraints)} are constrained"
    )
    values = [*[core.full([], 0, core.uint32)] * output_count, *inputs]
    registers = _Registers([f"${number}" for number in range(count)], values)
    for constraint, value in zip(constraints[output_count:], inputs):
        if constraint[0] in "0123456789":
            registers = registers.written(f"${constraint}", value, None)
    for statement in _without_comments(text).split(";"):
        registers = _execute(registers, statement)
    return [registers.values[registers.names.index(f"${number}")] for number in range(output_count)]
