"""Each math function keeps its error bound, and gives the right value at zeros, infinities, NaN and its
poles."""

import functools
import itertools
import math

import mpmath
import numpy as np
import pytest
import triton
import triton.language as tl
from accuracy import FUNCTIONS, HAS_EXTENDED, SLOW_TO_COMPILE, apply, is_subnormal, samples, worst
from triton.language.extra import libdevice

INF, NAN = math.inf, math.nan
EDGES = [0.0, -0.0, INF, -INF, NAN, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5, 3.0, -3.0, 1e-40, -1e-40, 3e38, -3e38]
HOT = "exp2 log2 cos sqrt rsqrt tanh pow log1p expm1".split()
BY_NAME = {function.name: function for function in FUNCTIONS}

# For the functions that NumPy lacks.
LIMITS = {
    "sinpi": {-0.0: -0.0, 1: 0.0, -1: -0.0, 0.5: 1, 1e30: 0.0, INF: NAN},
    "cospi": {0: 1, 0.5: 0.0, -1: -1, 1e30: 1, INF: NAN},
    "erf": {-0.0: -0.0, INF: 1, -INF: -1, 6: 1, -3e38: -1},
    "erfc": {0: 1, INF: 0, -INF: 2, 3e38: 0},
    "erfcx": {0: 1, INF: 0, -INF: INF, -100: INF},
    "normcdf": {0: 0.5, INF: 1, -INF: 0},
    "erfinv": {-0.0: -0.0, 1: INF, -1: -INF, 2: NAN},
    "erfcinv": {0: INF, 1: 0, 2: -INF, -1: NAN, 3: NAN},
    "normcdfinv": {0: -INF, 0.5: 0, 1: INF, 2: NAN},
    "lgamma": {0: INF, 1: 0, 2: 0, -3: INF, INF: INF, -INF: INF},
    "tgamma": {-0.0: -INF, 1: 1, 5: 24, -3: NAN, 200: INF, -300.5: -0.0, INF: INF, -INF: NAN},
    "j0": {0: 1, INF: 0, -INF: 0},
    "j1": {-0.0: -0.0, INF: 0},
    "y0": {0: -INF, -1: NAN, INF: 0},
    "y1": {0: -INF, -1: NAN},
    "jn": {0: 0},
    "yn": {0: -INF, -1: NAN},
    "cyl_bessel_i0": {0: 1, -INF: INF, 1000: INF},
    "cyl_bessel_i1": {-0.0: -0.0, -INF: -INF},
}


@functools.cache
def cached_samples(name, dtype):
    return samples(BY_NAME[name], dtype, 1024 if BY_NAME[name].with_numpy else 64)


def assert_same(got, expected, arrays):
    wrong = ~(
        (np.isnan(got) & np.isnan(expected)) | ((got == expected) & (np.signbit(got) == np.signbit(expected)))
    )
    assert not wrong.any(), ([array[wrong] for array in arrays], got[wrong], expected[wrong])


def cases():
    for name, dtype in itertools.product(BY_NAME, [np.float32, np.float64]):
        is_hot = name in ("exp", "log", "sin", "erf") or (name in HOT and dtype == np.float32)
        yield pytest.param(name, dtype, marks=() if is_hot else SLOW_TO_COMPILE)


@pytest.mark.parametrize("name, dtype", list(cases()))
def test_error_bound_and_limits(backend, name, dtype):
    function = BY_NAME[name]
    is_approximated = backend in ("sim", "cuda") and dtype == np.float32 and function.on_gpu is not None
    bound = function.on_gpu if is_approximated else function.bounds[dtype == np.float64]
    if dtype == np.float64 and function.with_numpy and not HAS_EXTENDED:
        pytest.skip("this machine's NumPy has no float wider than float64 to compare with")
    flushes = is_approximated and function.flushes
    error, at = worst(function, *cached_samples(name, dtype), flushes)
    assert error <= bound, at

    if function.with_numpy:
        edges = EDGES if len(function.ranges) <= 2 else EDGES[:6]
        arrays = list(np.array(list(itertools.product(edges, repeat=len(function.ranges))), dtype).T.copy())
        got, expected = function.run(*arrays), function.expected(*arrays)[0]
        assert worst(function, arrays, (expected, 0), flushes)[0] <= bound
        is_limit = ((expected == 0) | ~np.isfinite(expected)) & ~(flushes & is_subnormal(arrays[0]))
        assert_same(got[is_limit], expected[is_limit], [array[is_limit] for array in arrays])
    else:
        x, expected = np.array([*LIMITS[name].items(), (NAN, NAN)], dtype).T.copy()
        assert_same(function.run(x), expected, [x])


@SLOW_TO_COMPILE
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_whole_results_are_exact(backend, dtype):
    n = np.arange(1, 11, dtype=dtype)
    assert (apply(libdevice.log10, 10**n) == n).all()
    assert (apply(libdevice.exp10, n) == 10**n).all()
    assert (apply(libdevice.log2, 2**-n) == -n).all()
    assert (apply(libdevice.cbrt, -(n**3)) == -n).all()
    assert (apply(libdevice.pow, -n, n[::-1].copy()) == (-n) ** n[::-1]).all()
    assert (apply(libdevice.pow, -n, np.full(10, 5, np.int32), dtype=dtype) == (-n) ** 5).all()


@SLOW_TO_COMPILE
def test_lgamma_of_negative_numbers(backend):
    x = -np.random.default_rng(0).uniform(0, 50, 64)
    np.testing.assert_allclose(
        apply(libdevice.lgamma, x), [math.lgamma(v) for v in x], rtol=4e-15, atol=4e-15
    )


def test_angles_nearest_to_a_quarter_turn_keep_their_digits(backend):
    single = np.array([16367173 * 2.0**72, math.pi, 2.0**46, 2.0**68, 2.0**90, 2.0**112], np.float32)
    for x in (
        single,
        np.nextafter(single, np.float32(0)),
        np.array([6381956970095103 * 2.0**797, math.pi / 2]),
    ):
        expected = [float(mpmath.cos(angle)) for angle in x.tolist()]
        np.testing.assert_allclose(apply(tl.cos, x), expected, rtol=2 * np.finfo(x.dtype).eps)


@pytest.mark.backends("interp", "sim", "cuda")
@pytest.mark.parametrize(
    "name, expected",
    [
        ("fast_expf", np.exp),
        ("fast_exp10f", lambda x: 10**x),
        ("fast_logf", np.log),
        ("fast_log2f", np.log2),
        ("fast_log10f", np.log10),
        ("fast_sinf", np.sin),
        ("fast_cosf", np.cos),
        ("fast_tanf", np.tan),
        ("fast_tanhf", np.tanh),
        ("fast_powf", np.power),
        ("fast_dividef", np.divide),
    ],
)
def test_fast_functions(backend, name, expected):
    x = np.linspace(0.1, 1.4, 64, dtype=np.float32)
    arrays = [x, x[::-1].copy()] if name in ("fast_powf", "fast_dividef") else [x]
    tolerance = 2.0**-11 if name == "fast_tanhf" else 2.0**-18  # what PTX promises of its approximations
    np.testing.assert_allclose(apply(getattr(libdevice, name), *arrays), expected(*arrays), tolerance, 1e-6)


@SLOW_TO_COMPILE
def test_constants_take_the_type_of_the_tensor(backend):
    @triton.jit
    def powers(x):
        return libdevice.pow(x, 2) + libdevice.pow(0.1, x) + libdevice.atan2(x, 0.1)

    x = np.linspace(-2, 2, 64)
    np.testing.assert_allclose(apply(powers, x), x**2 + 0.1**x + np.arctan2(x, 0.1), rtol=1e-14)


def test_narrower_arguments_are_promoted(backend):
    @triton.jit
    def mixed(x):
        return libdevice.fmod(x, (x * 0 + 0.75).to(tl.float16)) + libdevice.copysign(x.to(tl.int32), x)

    x = np.linspace(-2, 2, 64, dtype=np.float32)
    np.testing.assert_array_equal(apply(mixed, x), np.fmod(x, 0.75) + np.trunc(x))


@pytest.mark.parametrize("function", [tl.exp, tl.sqrt, tl.sigmoid, libdevice.tanh])
@pytest.mark.parametrize("dtype", [np.float16, np.int32])
def test_other_types_are_refused(function, dtype):
    with pytest.raises(triton.CompilationError, match=r"Expected dtype \['fp32', 'fp64'\]"):
        apply(function, np.ones(4, dtype))
