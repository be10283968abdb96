"""Derives every constant and polynomial of the math library, and writes prelude/coefficients.py.

    python tools/derive_coefficients.py

Needs mpmath. Each polynomial is the minimax fit that Remez's exchange finds on a grid of Chebyshev points.
"""

import struct
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mpmath import mp

Real = Any  # mpmath has no types
GRID_POINTS = 300
EXCHANGES = 6
ERF_SPLIT = 0.921875
ERFCX_PIVOT = 3.0


@dataclass(frozen=True)
class Table:
    """A fit of `function` that minimises the largest error times `weight`.

    A format with no terms gets no row."""

    name: str
    meaning: str
    function: Callable[[Real], Real]
    low: float
    high: float
    single_terms: int
    double_terms: int
    weight: Callable[[Real], Real] = lambda _: 1


def to_single(value: Real) -> float:
    return float(struct.unpack("f", struct.pack("f", float(value)))[0])


def alternating_peaks(errors: Sequence[Real], count: int) -> list[int]:
    """The index of the largest error in each run of one sign, trimmed from the ends to `count`."""
    peaks = [0]
    for i, error in enumerate(errors):
        if (error > 0) != (errors[peaks[-1]] > 0):
            peaks.append(i)
        elif abs(error) > abs(errors[peaks[-1]]):
            peaks[-1] = i
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def fit(samples: Sequence[tuple[Real, Real, Real]], terms: int) -> tuple[list[Real], Real]:
    """Coefficients, highest power first, for samples of (x, value, weight); and their largest weighted
    error."""
    peaks = [round(i * (len(samples) - 1) / terms) for i in range(terms + 1)]
    for _ in range(EXCHANGES):
        chosen = [samples[i] for i in peaks]
        rows = [
            [x**k for k in reversed(range(terms))] + [(-1) ** i / weight]
            for i, (x, _, weight) in enumerate(chosen)
        ]
        coefficients = list(mp.lu_solve(rows, [value for _, value, _ in chosen]))[:terms]
        errors = [(mp.polyval(coefficients, x) - value) * weight for x, value, weight in samples]
        peaks = alternating_peaks(errors, terms + 1)
    return coefficients, max(abs(error) for error in errors)


def of_root(function: Callable[[Real], Real]) -> Callable[[Real], Real]:
    """An even function of x, as a function of x^2."""
    return lambda z: function(mp.sqrt(z))


def within_eight(function: Callable[[Real], Real]) -> Callable[[Real], Real]:
    """An even function of x, as a function of x^2 / 32 - 1."""
    return lambda u: function(mp.sqrt(32 * (u + 1)))


def hankel(order: int, z: Real) -> tuple[Real, Real]:
    """Hankel's P and x Q, at z = 64 / x^2."""
    x = 8 / mp.sqrt(z)
    wave = mp.hankel1(order, x) * mp.sqrt(mp.pi * x / 2) * mp.expj((2 * order + 1) * mp.pi / 4 - x)
    return wave.real, x * wave.imag


def erfcx_excess(q: Real) -> Real:
    x = ERFCX_PIVOT * (1 + q) / (1 - q)
    return (1 + 2 * x) * mp.erfc(x) * mp.exp(x * x) - 1


def erfcinv_ratio(w: Real) -> Real:
    return w * mp.findroot(lambda x: mp.log(mp.erfc(x)) + w**-2, 1 / w)


def stirling_rest(x: Real) -> Real:
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def y0_rest(x: Real) -> Real:
    return mp.bessely(0, x) - 2 / mp.pi * mp.log(x) * mp.j0(x)


def y1_rest(x: Real) -> Real:
    return (mp.bessely(1, x) - 2 / mp.pi * (mp.log(x) * mp.j1(x) - 1 / x)) / x


def modified_far(order: int, w: Real) -> Real:
    return mp.besseli(order, 16 / w) * mp.sqrt(16 / w) * mp.exp(-16 / w)


def itself(x: Real) -> Real:
    return abs(x)


# fmt: off
TABLES = [
    Table("EXP", "(exp(r) - 1 - r) / r^2", lambda r: (mp.expm1(r) - r) / r**2, -0.3467, 0.3467, 5, 11, itself),
    Table("EXP2", "(2^r - 1) / r", lambda r: (2**r - 1) / r, -0.5, 0.5, 6, 11, itself),
    Table("LOG", "(log(1 + f) - f) / f^2", lambda f: (mp.log1p(f) - f) / f**2, -0.293, 0.4143, 8, 0, itself),
    Table("ATANH", "(2 atanh(s) - 2s) / s^3, in s^2", of_root(lambda s: 2 * (mp.atanh(s) - s) / s**3), 0, 0.0295, 0, 7, itself),
    Table("ATANH_TAIL", "(2 atanh(s) - 2s - 2s^3/3) / s^5, in s^2",
          of_root(lambda s: 2 * (mp.atanh(s) - s - s**3 / 3) / s**5), 0, 0.0295, 0, 8, lambda z: z * z),
    Table("POWER_LOG2", "log2(1 + f) / f", lambda f: mp.log(1 + f, 2) / f, -0.293, 0.4143, 0, 13),
    Table("POWER_EXP2", "(2^r - 1) / r", lambda r: (2**r - 1) / r, -0.5, 0.5, 0, 6, itself),
    Table("SIN", "(sin(r) - r) / r^3, in r^2", of_root(lambda r: (mp.sin(r) - r) / r**3), 0, 0.64, 3, 6, itself),
    Table("COS", "(cos(r) - 1) / r^2, in r^2", of_root(lambda r: (mp.cos(r) - 1) / r**2), 0, 0.64, 4, 7, itself),
    Table("ASIN", "(asin(s) - s) / s^3, in s^2", of_root(lambda s: (mp.asin(s) - s) / s**3), 0, 0.25, 5, 12, itself),
    Table("ATAN", "(atan(s) - s) / s^3, in s^2", of_root(lambda s: (mp.atan(s) - s) / s**3), 0, 1, 8, 20, itself),
    Table("ERF", "erf(x) / x - 1, in x^2", of_root(lambda x: mp.erf(x) / x - 1), 0, ERF_SPLIT**2, 6, 12),
    Table("LOG2_ERFC", "log2(erfc(x))", lambda x: mp.log(mp.erfc(x), 2), ERF_SPLIT, 4, 7, 0, lambda x: mp.erfc(x) + 1e-6),
    Table("ERFC_ROOT", "the fourth root of erfc(1 + t)", lambda t: mp.erfc(1 + t) ** 0.25, ERF_SPLIT - 1, 3, 10, 0,
          lambda t: mp.erfc(1 + t) ** 0.75 + 2.5e-6),
    Table("ERFCX", "(1 + 2x) erfcx(x) - 1, in (x - ERFCX_PIVOT) / (x + ERFCX_PIVOT)", erfcx_excess, -1, 1, 11, 25),
    Table("ERFINV", "erfinv(x) / x, in x^2", of_root(lambda x: mp.erfinv(x) / x), 0, 0.25, 0, 14),
    Table("ERFCINV_GUESS", "erfcinv(exp(-t^2)) / t, in 1 / t", erfcinv_ratio, 0.036, 1.21, 0, 9),
    Table("LGAMMA", "lgamma(2 + t) / t", lambda t: mp.loggamma(2 + t) / t, -0.5, 0.5, 0, 19),
    Table("STIRLING", "x times the error of Stirling's formula, in 1 / x^2", of_root(lambda w: stirling_rest(1 / w)), 0, 0.0139, 0, 6),
    Table("J0", "(J0(x) - 1) / x^2, in x^2 / 32 - 1", within_eight(lambda x: (mp.j0(x) - 1) / x**2), -1, 1, 0, 16),
    Table("J1", "J1(x) / x, in x^2 / 32 - 1", within_eight(lambda x: mp.j1(x) / x), -1, 1, 0, 16),
    Table("Y0", "Y0(x) - 2/pi log(x) J0(x), in x^2 / 32 - 1", within_eight(y0_rest), -1, 1, 0, 17),
    Table("Y1", "(Y1(x) - 2/pi (log(x) J1(x) - 1/x)) / x, in x^2 / 32 - 1", within_eight(y1_rest), -1, 1, 0, 16),
    Table("P0", "Hankel's P of order 0, in 64 / x^2", lambda z: hankel(0, z)[0], 0, 1, 0, 12),
    Table("Q0", "x times Hankel's Q of order 0, in 64 / x^2", lambda z: hankel(0, z)[1], 0, 1, 0, 12),
    Table("P1", "Hankel's P of order 1, in 64 / x^2", lambda z: hankel(1, z)[0], 0, 1, 0, 12),
    Table("Q1", "x times Hankel's Q of order 1, in 64 / x^2", lambda z: hankel(1, z)[1], 0, 1, 0, 12),
    Table("I0", "(I0(x) - 1) / x^2, in x^2", of_root(lambda x: (mp.besseli(0, x) - 1) / x**2), 0, 256, 0, 21,
          of_root(lambda x: x * x / mp.besseli(0, x))),
    Table("I1", "I1(x) / x, in x^2", of_root(lambda x: mp.besseli(1, x) / x), 0, 256, 0, 21, of_root(lambda x: x / mp.besseli(1, x))),
    Table("I0_FAR", "I0(x) sqrt(x) / exp(x), in 16 / x", lambda w: modified_far(0, w), 0, 1, 0, 14),
    Table("I1_FAR", "I1(x) sqrt(x) / exp(x), in 16 / x", lambda w: modified_far(1, w), 0, 1, 0, 14),
]
# fmt: on


def row_text(items: Sequence[str]) -> str:
    return textwrap.fill(f"({', '.join(items)}),", 120, initial_indent=" " * 4, subsequent_indent=" " * 5)


def table_lines(table: Table) -> Iterator[str]:
    middle, radius = mp.mpf(table.high + table.low) / 2, mp.mpf(table.high - table.low) / 2
    grid = [middle - radius * mp.cospi((i + mp.mpf(0.5)) / GRID_POINTS) for i in range(GRID_POINTS)]
    samples = [(x, table.function(x), table.weight(x)) for x in grid]
    yield f"\n# {table.meaning}, from {table.low:.4g} to {table.high:.4g}\n{table.name} = ("
    for terms, is_single in ((table.single_terms, True), (table.double_terms, False)):
        if terms:
            coefficients, error = fit(samples, terms)
            yield f"    # float{32 if is_single else 64}: weighted error {float(error):.1e} before rounding"
            yield row_text([f"{to_single(c):.9g}" if is_single else repr(float(c)) for c in coefficients])
    yield ")"


def constant_lines() -> Iterator[str]:
    plain = {
        "PI": mp.pi, "HALF_PI": mp.pi / 2, "SQRT_PI": mp.sqrt(mp.pi), "SQRT_HALF": mp.sqrt(0.5), "LN_2": mp.ln2,
        "LN_PI": mp.log(mp.pi), "HALF_LN_TAU": mp.log(2 * mp.pi) / 2, "LOG2_E": 1 / mp.ln2, "LOG2_10": mp.log(10, 2),
        "ERF_SPLIT": ERF_SPLIT, "ERFCX_PIVOT": ERFCX_PIVOT,
    }  # fmt: skip
    for name, value in plain.items():
        yield f"{name} = {float(value)!r}"
    yield "\n# (nearest, remainder) in float32, then in float64"
    split = {
        "PI": mp.pi, "HALF_PI": mp.pi / 2, "LN_2": mp.ln2, "LN_10": mp.ln10, "LOG10_E": 1 / mp.ln10,
        "LOG2_E": 1 / mp.ln2, "TWO_THIRDS": mp.mpf(2) / 3,
    }  # fmt: skip
    for name, value in split.items():
        single, double = to_single(value), float(value)
        yield f"SPLIT_{name} = (({single:.9g}, {to_single(value - single):.9g}), {(double, float(value - double))})"


def reduction_lines() -> Iterator[str]:
    yield "\n# (start, high, low): for a float32 x from `start` on, x (high + low) is 2x / pi modulo 4, and below 2^46"
    yield "QUARTER_TURN_WINDOWS = ("
    with mp.workprec(1400):
        yield row_text(["0.0", repr(float(2 / mp.pi)), repr(float(2 / mp.pi - float(2 / mp.pi)))])
        for power in range(46, 128, 22):
            period = mp.mpf(2) ** (25 - power)
            window = 2 / mp.pi - period * mp.nint(2 / mp.pi / period)
            yield row_text([f"2.0**{power}", repr(float(window)), repr(float(window - float(window)))])
        yield ")\n\n# The bits of 1 / (2 pi), after a word of zeros"
        words = [int(mp.floor(mp.mpf(2) ** (64 * i) / (2 * mp.pi))) % 2**64 for i in range(20)]
    yield "TURN_WORDS = ("
    yield textwrap.fill(
        " ".join(f"0x{word:016X}," for word in words), 120, initial_indent="    ", subsequent_indent="    "
    )
    yield ")"


def main() -> None:
    mp.dps = 60
    lines = [
        '"""Constants and polynomials, highest power first. Written by tools/derive_coefficients.py: do not edit."""',
        "\n# fmt: off",
        *constant_lines(),
        *reduction_lines(),
        *(line for table in TABLES for line in table_lines(table)),
    ]
    (Path(__file__).parent.parent / "prelude" / "coefficients.py").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
