"""`triton.language.extra.libdevice`: NVIDIA's device math library, by its names and types, on every
target."""

from . import core, exponential, floats, integers, ir, math, rounding, special, trigonometric
from .coefficients import LN_2, LOG2_10
from .floats import INFINITY, checked, matched

# ---- What turns an algorithm into an entry of the table below ----


def _real(function):
    return lambda *arguments: function(*matched(*arguments))


def _in_double(function):
    return lambda *arguments: floats.in_double(function, *matched(*arguments))


def _rounded(operation, mode):
    return lambda *arguments: operation(mode, *matched(*arguments))


def _fast(on_gpu, elsewhere):
    return _real(lambda *xs: on_gpu(*xs) if floats.has_fast_instructions(xs[0]) else elsewhere(*xs))


def _norm(is_reciprocal):
    return _in_double(lambda *sides: exponential.norm(is_reciprocal, *sides))


def _of_order(function):
    return lambda n, x: floats.in_double(lambda wide: function(_as(core.int32, n), wide), checked(x))


def _as(dtype, x):
    """x, which must be a constant or already of `dtype`, give or take its signedness."""
    if not isinstance(x, core.tensor):
        return core.full([], x, dtype)
    is_alike = x.dtype.is_int() == dtype.is_int() and x.dtype.primitive_bitwidth == dtype.primitive_bitwidth
    assert is_alike, f"Expected dtype {dtype} but got {x.dtype}"
    return x.to(dtype)


def _to_float(source, target, mode):
    return lambda x: rounding.to_float(mode, _as(source, x), target)


def _to_integer(source, target, mode):
    """Unsigned results come back as the signed type of their width, as in Triton."""
    signed = core.int32 if target.primitive_bitwidth == 32 else core.int64
    return lambda x: rounding.to_whole(mode, _as(source, x)).to(target).to(signed)


def _reinterpreted(source, target):
    return lambda x: _as(source, x).to(target, bitcast=True)


def _integral(function):
    return lambda *arguments: function(*integers.matched(*arguments))


# ---- Functions whose arguments differ in type ----


def pow(x, y):
    if not isinstance(y, core.tensor) and (y == 1 or y == 2 or y == 3):
        return exponential.whole_power(checked(x), int(y))
    if isinstance(y, core.tensor) and y.dtype.is_int():
        return exponential.pow(checked(x).to(core.float64), y.to(core.float64)).to(checked(x).dtype)
    return exponential.pow(*matched(x, y))


def ldexp(x, n):
    x = checked(x)
    return ir.scale(x, _as(core.int32, n).to(x.dtype))


def hiloint2double(high, low):
    word = (_as(core.uint32, high).to(core.uint64) << 32) | _as(core.uint32, low).to(core.uint64)
    return floats.from_bits(word)


def sad(x, y, z):
    x, y = integers.matched(x, y)
    return ir.max(x, y) - ir.min(x, y) + _as(x.dtype, z)


scalbn = ldexp
jn = _of_order(special.jn)
yn = _of_order(special.yn)

# ---- Elementary and special functions ----

abs = math.abs
floor = math.floor
ceil = math.ceil
sqrt = math.sqrt
rsqrt = math.rsqrt
exp2 = math.exp2
log = math.log
log2 = math.log2
sin = math.sin
cos = math.cos
erf = math.erf
exp = _real(exponential.exp)
expm1 = _real(exponential.expm1)
log10 = _real(exponential.log10)
log1p = _real(exponential.log1p)
sinh = _real(exponential.sinh)
cosh = _real(exponential.cosh)
tanh = _real(exponential.tanh)
asinh = _real(exponential.asinh)
acosh = _real(exponential.acosh)
atanh = _real(exponential.atanh)
tan = _real(trigonometric.tan)
sinpi = _real(trigonometric.sinpi)
cospi = _real(trigonometric.cospi)
asin = _real(trigonometric.asin)
acos = _real(trigonometric.acos)
atan = _real(trigonometric.atan)
atan2 = _real(trigonometric.atan2)
erfc = _real(special.erfc)
erfcx = _real(special.erfcx)
normcdf = _real(special.normcdf)
erfinv = _in_double(special.erfinv)
erfcinv = _in_double(special.erfcinv)
normcdfinv = _in_double(special.normcdfinv)
lgamma = _in_double(special.lgamma)
tgamma = _in_double(special.tgamma)
j0 = _in_double(special.j0)
j1 = _in_double(special.j1)
y0 = _in_double(special.y0)
y1 = _in_double(special.y1)
cyl_bessel_i0 = _in_double(special.cyl_bessel_i0)
cyl_bessel_i1 = _in_double(special.cyl_bessel_i1)
exp10 = _real(exponential.exp10)
cbrt = _in_double(exponential.cbrt)
rcbrt = _in_double(lambda x: ir.div(1.0, exponential.cbrt(x)))
rsqrt_rn = _in_double(math.rsqrt)
hypot = _norm(False)
norm3d = _norm(False)
norm4d = _norm(False)
rhypot = _norm(True)
rnorm3d = _norm(True)
rnorm4d = _norm(True)

# ---- A GPU's approximations, which elsewhere are the accurate functions ----

fast_expf = math.exp
fast_exp10f = _fast(lambda x: ir.fast_exp2(x * LOG2_10), exponential.exp10)
fast_logf = _fast(lambda x: ir.fast_log2(x) * LN_2, exponential.log)
fast_log2f = _fast(lambda x: ir.fast_log2(x), exponential.log2)
fast_log10f = _fast(lambda x: ir.fast_log2(x) * (1 / LOG2_10), exponential.log10)
fast_powf = _fast(lambda x, y: ir.fast_exp2(y * ir.fast_log2(x)), exponential.pow)
fast_sinf = _fast(lambda x: ir.fast_sin(x), trigonometric.sin)
fast_cosf = _fast(lambda x: ir.fast_cos(x), trigonometric.cos)
fast_tanf = _fast(lambda x: ir.fast_sin(x) * ir.fast_reciprocal(ir.fast_cos(x)), trigonometric.tan)
fast_tanhf = _fast(lambda x: ir.fast_tanh(x), exponential.tanh)
fast_dividef = _fast(lambda x, y: x * ir.fast_reciprocal(y), math.div_rn)
rcp64h = _real(lambda x: floats.from_bits(floats.bits(ir.div(1.0, _as(core.float64, x))) & -(1 << 32)))

# ---- Exact operations on floats ----

fma = _rounded(rounding.fma, "rn")
fmod = _real(lambda x, y: ir.rem(x, y))
remainder = _real(rounding.remainder)
fdim = _real(lambda x, y: core.where(x <= y, 0.0, x - y))
saturatef = _real(lambda x: core.where(x > 0, ir.min(x, 1.0), 0.0))
copysign = _real(floats.copysign)
nextafter = _real(rounding.nextafter)
logb = _real(rounding.logb)
ilogb = _real(rounding.ilogb)
trunc = _rounded(rounding.to_whole, "rz")
rint = _rounded(rounding.to_whole, "rn")
nearbyint = rint
round = _real(rounding.round_away)
llrint = _real(lambda x: ir.round_even(x).to(core.int64))
llround = _real(lambda x: rounding.round_away(x).to(core.int64))
isnan = _real(lambda x: x != x)
isinf = _real(lambda x: ir.abs(x) == INFINITY)
finitef = _real(floats.is_finite)
isfinited = finitef
signbit = _real(lambda x: (floats.bits(x) < 0).to(core.int32))

# ---- Integers and bits ----

clz = _integral(lambda x: ir.leading_zeros(x).to(core.int32))
popc = _integral(lambda x: ir.count_ones(x).to(core.int32))
ffs = _integral(integers.first_set)
brev = _integral(integers.reverse_bits)
byte_perm = _integral(integers.pick_bytes)
mulhi = _integral(lambda x, y: ir.mul_high(x, y))
mul24 = _integral(lambda x, y: (x << 8 >> 8) * (y << 8 >> 8))
hadd = _integral(lambda x, y: (x & y) + ((x ^ y) >> 1))
rhadd = _integral(lambda x, y: (x | y) - ((x ^ y) >> 1))
int_as_float = _reinterpreted(core.int32, core.float32)
uint_as_float = _reinterpreted(core.uint32, core.float32)
float_as_int = _reinterpreted(core.float32, core.int32)
float_as_uint = float_as_int
longlong_as_double = _reinterpreted(core.int64, core.float64)
double_as_longlong = _reinterpreted(core.float64, core.int64)
double2loint = lambda x: double_as_longlong(x).to(core.int32)
double2hiint = lambda x: (double_as_longlong(x) >> 32).to(core.int32)

# ---- Rounding to nearest, towards zero, down and up ----

add_rn = _rounded(rounding.add, "rn")
add_rz = _rounded(rounding.add, "rz")
add_rd = _rounded(rounding.add, "rd")
add_ru = _rounded(rounding.add, "ru")
sub_rn = _rounded(rounding.subtract, "rn")
sub_rz = _rounded(rounding.subtract, "rz")
sub_rd = _rounded(rounding.subtract, "rd")
sub_ru = _rounded(rounding.subtract, "ru")
mul_rn = _rounded(rounding.multiply, "rn")
mul_rz = _rounded(rounding.multiply, "rz")
mul_rd = _rounded(rounding.multiply, "rd")
mul_ru = _rounded(rounding.multiply, "ru")
div_rn = _rounded(rounding.divide, "rn")
div_rz = _rounded(rounding.divide, "rz")
div_rd = _rounded(rounding.divide, "rd")
div_ru = _rounded(rounding.divide, "ru")
rcp_rn = _rounded(rounding.reciprocal, "rn")
rcp_rz = _rounded(rounding.reciprocal, "rz")
rcp_rd = _rounded(rounding.reciprocal, "rd")
rcp_ru = _rounded(rounding.reciprocal, "ru")
sqrt_rn = _rounded(rounding.square_root, "rn")
sqrt_rz = _rounded(rounding.square_root, "rz")
sqrt_rd = _rounded(rounding.square_root, "rd")
sqrt_ru = _rounded(rounding.square_root, "ru")
fma_rn = _rounded(rounding.fma, "rn")
fma_rz = _rounded(rounding.fma, "rz")
fma_rd = _rounded(rounding.fma, "rd")
fma_ru = _rounded(rounding.fma, "ru")

double2float_rn = _to_float(core.float64, core.float32, "rn")
double2float_rz = _to_float(core.float64, core.float32, "rz")
double2float_rd = _to_float(core.float64, core.float32, "rd")
double2float_ru = _to_float(core.float64, core.float32, "ru")
int2float_rn = _to_float(core.int32, core.float32, "rn")
int2float_rz = _to_float(core.int32, core.float32, "rz")
int2float_rd = _to_float(core.int32, core.float32, "rd")
int2float_ru = _to_float(core.int32, core.float32, "ru")
uint2float_rn = _to_float(core.uint32, core.float32, "rn")
uint2float_rz = _to_float(core.uint32, core.float32, "rz")
uint2float_rd = _to_float(core.uint32, core.float32, "rd")
uint2float_ru = _to_float(core.uint32, core.float32, "ru")
ll2float_rn = _to_float(core.int64, core.float32, "rn")
ll2float_rz = _to_float(core.int64, core.float32, "rz")
ll2float_rd = _to_float(core.int64, core.float32, "rd")
ll2float_ru = _to_float(core.int64, core.float32, "ru")
ull2float_rn = _to_float(core.uint64, core.float32, "rn")
ull2float_rz = _to_float(core.uint64, core.float32, "rz")
ull2float_rd = _to_float(core.uint64, core.float32, "rd")
ull2float_ru = _to_float(core.uint64, core.float32, "ru")
int2double_rn = _to_float(core.int32, core.float64, "rn")
uint2double_rn = _to_float(core.uint32, core.float64, "rn")
ll2double_rn = _to_float(core.int64, core.float64, "rn")
ll2double_rz = _to_float(core.int64, core.float64, "rz")
ll2double_rd = _to_float(core.int64, core.float64, "rd")
ll2double_ru = _to_float(core.int64, core.float64, "ru")
ull2double_rn = _to_float(core.uint64, core.float64, "rn")
ull2double_rz = _to_float(core.uint64, core.float64, "rz")
ull2double_rd = _to_float(core.uint64, core.float64, "rd")
ull2double_ru = _to_float(core.uint64, core.float64, "ru")

float2int_rn = _to_integer(core.float32, core.int32, "rn")
float2int_rz = _to_integer(core.float32, core.int32, "rz")
float2int_rd = _to_integer(core.float32, core.int32, "rd")
float2int_ru = _to_integer(core.float32, core.int32, "ru")
float2uint_rn = _to_integer(core.float32, core.uint32, "rn")
float2uint_rz = _to_integer(core.float32, core.uint32, "rz")
float2uint_rd = _to_integer(core.float32, core.uint32, "rd")
float2uint_ru = _to_integer(core.float32, core.uint32, "ru")
float2ll_rn = _to_integer(core.float32, core.int64, "rn")
float2ll_rz = _to_integer(core.float32, core.int64, "rz")
float2ll_rd = _to_integer(core.float32, core.int64, "rd")
float2ll_ru = _to_integer(core.float32, core.int64, "ru")
float2ull_rn = _to_integer(core.float32, core.uint64, "rn")
float2ull_rz = _to_integer(core.float32, core.uint64, "rz")
float2ull_rd = _to_integer(core.float32, core.uint64, "rd")
float2ull_ru = _to_integer(core.float32, core.uint64, "ru")
double2int_rn = _to_integer(core.float64, core.int32, "rn")
double2int_rz = _to_integer(core.float64, core.int32, "rz")
double2int_rd = _to_integer(core.float64, core.int32, "rd")
double2int_ru = _to_integer(core.float64, core.int32, "ru")
double2uint_rn = _to_integer(core.float64, core.uint32, "rn")
double2uint_rz = _to_integer(core.float64, core.uint32, "rz")
double2uint_rd = _to_integer(core.float64, core.uint32, "rd")
double2uint_ru = _to_integer(core.float64, core.uint32, "ru")
double2ll_rn = _to_integer(core.float64, core.int64, "rn")
double2ll_rz = _to_integer(core.float64, core.int64, "rz")
double2ll_rd = _to_integer(core.float64, core.int64, "rd")
double2ll_ru = _to_integer(core.float64, core.int64, "ru")
double2ull_rn = _to_integer(core.float64, core.uint64, "rn")
double2ull_rz = _to_integer(core.float64, core.uint64, "rz")
double2ull_rd = _to_integer(core.float64, core.uint64, "rd")
double2ull_ru = _to_integer(core.float64, core.uint64, "ru")
