"""Writes the constants of the fused kernels' elementary functions. Needs mpmath.

python tools/fit_polynomials.py
"""

import pathlib
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import mpmath as mp
import numpy as np

mp.mp.dps = 50
OUTPUT = pathlib.Path(__file__).parents[1] / "jaxkernels/_src/fusion/scalars/coefficients.py"
PRECISIONS = {"FLOAT32": 24, "FLOAT64": 53}
DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.5)
Real = Callable[[Any], Any]
Problem = tuple[Real, Real, Any, Any, int]


def rounded(value: Any, precision: int, rounding: str = "n") -> float:
    return float(mp.mpf(value, prec=precision, rounding=rounding))


def words(value: Any, precisions: list[int]) -> tuple[float, ...]:
    """Positive numbers of these precisions that add up to `value`."""
    result = []
    for precision in precisions[:-1]:
        result.append(rounded(value, precision, "d"))
        value -= result[-1]
    return (*result, rounded(value, precisions[-1]))


def minimax(basis: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Lawson's algorithm: least squares, weighted ever more toward the largest errors."""
    emphasis = np.ones(len(target))
    for _ in range(60):
        root = np.sqrt(emphasis)
        solution = np.linalg.lstsq(basis * root[:, None], target * root)[0]
        emphasis *= abs(basis @ solution - target)
        emphasis = emphasis / emphasis.max() + 1e-12
    return solution


def fit(
    function: Real, weight: Real, low: Any, high: Any, count: int, precision: int
) -> tuple[tuple[float, ...], float]:
    """A polynomial and its weighted error. Later terms make up for the rounding of earlier ones."""
    size = 8 * count + 40
    angles = (np.arange(size) + 0.5) * np.pi / size
    middle, radius = (mp.mpf(low) + high) / 2, (mp.mpf(high) - low) / 2
    points = [middle + radius * mp.cos(angle) for angle in angles]
    values, weights = [function(x) for x in points], np.array([float(weight(x)) for x in points])
    # Powers are too ill-conditioned a basis, so the changes are sums of Chebyshev polynomials.
    basis = weights[:, None] * np.cos(np.outer(angles, np.arange(count)))
    in_powers = [np.array([mp.mpf(1)] + [0] * count)]
    for degree in range(1, count):
        product = (np.roll(in_powers[-1], 1) - in_powers[-1] * middle) / radius
        in_powers.append(product if degree == 1 else 2 * product - in_powers[-2])
    terms = np.array([mp.mpf(0)] * count)

    def errors() -> np.ndarray:
        pairs = zip(points, values, strict=True)
        return weights * [float(y - mp.polyval(list(terms[::-1]), x)) for x, y in pairs]

    # The first term is solved for repeatedly, since each solution has only float64's accuracy.
    for step in range(-2, count):
        first = max(step, 0)
        free = basis[:, : count - first] * np.array(points, float)[:, None] ** first
        for degree, change in enumerate(minimax(free, errors())):
            terms[first:] += in_powers[degree][: count - first] * mp.mpf(change)
        if step >= 0:
            terms[step] = mp.mpf(rounded(terms[step], precision))
    return tuple(map(float, terms)), abs(errors()).max()


def tail(function: Real, head: Real, factor: Real, variable: Real = mp.mpf) -> tuple[Real, Real]:
    """What to fit, and its weight, so that `function = head + factor P` has least relative error.

    `variable` gives the argument of those three from that of P.
    """

    def target(t: Any) -> Any:
        x = variable(t)
        return (function(x) - head(x)) / factor(x)

    return target, lambda t: factor(variable(t)) / function(variable(t))


def odd(function: Real) -> tuple[Real, Real]:
    return tail(function, lambda x: x, lambda x: x**3, mp.sqrt)


def whole(function: Real, variable: Real = mp.mpf) -> tuple[Real, Real]:
    return tail(function, lambda x: 0, lambda x: 1, variable)


def erf_inv_ratio(w: Any) -> Any:
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def polynomials() -> Iterator[tuple[str, str, Problem, Problem]]:
    """The name, the formula, and the arguments of `fit` for float32 and for float64."""

    def both(form: tuple[Real, Real], low: Any, high: Any, *counts: int) -> list[Problem]:
        return [(*form, low, high, count) for count in counts]

    half_log_2, quarter_pi = 0.3467, 0.8  # With room for a misrounded multiple.
    form = tail(mp.exp, lambda r: 1 + r, lambda r: r**2)
    yield "EXP", "exp(r) = 1 + r + r**2 P(r)", *both(form, -half_log_2, half_log_2, 5, 10)
    form = tail(mp.expm1, lambda r: r, lambda r: r**2)
    yield "EXPM1", "expm1(r) = r + r**2 P(r)", *both(form, -half_log_2, half_log_2, 6, 11)
    form = tail(lambda r: 2**r, lambda r: 1, lambda r: r)
    yield "EXP2", "2**r = 1 + r P(r)", *both(form, -0.5, 0.5, 6, 11)
    yield "TANH", "tanh(r) = r + r**3 P(r**2)", *both(odd(mp.tanh), 0, half_log_2**2 / 4, 3, 6)

    def doubled_atanh(s: Any) -> Any:
        return 2 * mp.atanh(s)

    s_square = (3 - mp.sqrt(8)) ** 2
    yield (
        "LOG",
        "log1p(f) = f - f**2 / 2 + f**3 P(f) in float32; 2 atanh(s) = 2 s + s**3 P(s**2)",
        (*tail(mp.log1p, lambda f: f - f**2 / 2, lambda f: f**3), 0.5**0.5 - 1, 2**0.5 - 1, 8),
        (*tail(doubled_atanh, lambda s: 2 * s, lambda s: s**3, mp.sqrt), 0, s_square, 7),
    )
    form = tail(doubled_atanh, lambda s: 2 * s + 2 * s**3 / 3, lambda s: s**5, mp.sqrt)
    formula = "2 atanh(s) = 2 s + 2 s**3 / 3 + s**5 P(s**2)"
    yield "PRECISE_LOG", formula, *both(form, 0, s_square, 3, 8)

    yield "SIN", "sin(r) = r + r**3 P(r**2)", *both(odd(mp.sin), 0, quarter_pi**2, 3, 6)
    form = tail(mp.cos, lambda r: 1 - r**2 / 2, lambda r: r**4, mp.sqrt)
    yield "COS", "cos(r) = 1 - r**2 / 2 + r**4 P(r**2)", *both(form, 0, quarter_pi**2, 3, 6)
    yield "ATAN", "atan(t) = t + t**3 P(t**2)", *both(odd(mp.atan), 0, 1, 9, 20)
    yield "ASIN", "asin(t) = t + t**3 P(t**2)", *both(odd(mp.asin), 0, 0.25, 5, 12)

    form = tail(mp.erf, lambda x: x, lambda x: x, mp.sqrt)
    yield "ERF_NEAR", "erf(x) = x + x P(x**2)", *both(form, 0, 1, 7, 12)
    form = (lambda t: mp.log(mp.erfc(t + 1)) + (t + 1) ** 2, lambda t: mp.erfc(t + 1) + 1e-9)
    yield "ERF_FAR", "erf(x) = 1 - exp(P(x - 1) - x**2)", (*form, 0, 3, 6), (*form, 0, 5, 19)
    form = tail(
        lambda x: (1 + 2 * x) * mp.exp(x**2) * mp.erfc(x),
        *(lambda x: 1, lambda x: 1, lambda t: 3 * (1 + t) / (1 - t)),
    )
    formula = "(1 + 2 x) exp(x**2) erfc(x) = 1 + P((x - 3) / (x + 3))"
    yield "ERFC", formula, (*form, -1, 0.55, 11), (*form, -1, 0.81, 23)
    form = tail(erf_inv_ratio, lambda w: 1, lambda w: 1, lambda t: t + 2)
    formula = "erf_inv(x) = x + x P(w - 2), where w = -log(1 - x**2)"
    yield "ERF_INV_NEAR", formula, (*form, -2, 3.5, 10), (*form, -2, 4.25, 24)
    form = tail(erf_inv_ratio, mp.sqrt, lambda w: 1, lambda t: (t + 0.3125) ** -2)
    formula = "erf_inv(x) / x = sqrt(w) + P(1 / sqrt(w) - 5 / 16)"
    yield "ERF_INV_FAR", formula, (*form, -0.063, 0.115, 9), (*form, -0.147, 0.088, 28)
    form = tail(lambda x: mp.besseli(1, x), lambda x: x / 2, lambda x: x**3, mp.sqrt)
    yield "BESSEL_NEAR", "I1(x) = x / 2 + x**3 P(x**2)", *both(form, 0, 144, 11, 17)
    form = whole(lambda x: mp.besseli(1, x) * mp.exp(-x) * mp.sqrt(x), lambda t: 1 / t)
    yield "BESSEL_FAR", "sqrt(x) exp(-x) I1(x) = P(1 / x)", *both(form, 0, 1 / 12, 6, 16)

    form = tail(mp.loggamma, lambda y: 0, lambda y: (y - 1) * (y - 2), lambda t: t + 1.75)
    formula = "lgamma(y) = (y - 1) (y - 2) P(y - 7 / 4)"
    yield "LGAMMA_NEAR", formula, *both(form, -0.75, 0.75, 11, 25)
    form = tail(
        mp.loggamma,
        lambda x: (x - 0.5) * mp.log(x) - x + mp.log(2 * mp.pi) / 2,
        *(lambda x: 1 / x, lambda t: 1 / mp.sqrt(t)),
    )
    formula = "lgamma(x) = (x - 1 / 2) log(x) - x + log(2 pi) / 2 + P(1 / x**2) / x"
    yield "LGAMMA_FAR", formula, *both(form, 0, 1 / 6.5**2, 2, 6)
    form = tail(mp.digamma, lambda y: 0, lambda y: y - DIGAMMA_ROOT, lambda t: t + 1.75)
    formula = "digamma(y) = (y - root) P(y - 7 / 4)"
    yield "DIGAMMA_NEAR", formula, *both(form, -0.75, 0.75, 13, 27)
    form = tail(mp.digamma, lambda x: mp.log(x) - 0.5 / x, lambda x: x**-2, lambda t: t**-0.5)
    formula = "digamma(x) = log(x) - 1 / (2 x) + P(1 / x**2) / x**2"
    yield "DIGAMMA_FAR", formula, *both(form, 0, 1 / 6.5**2, 2, 6)


def wrapped(start: str, numbers: Iterable[str], end: str, indent: str = "") -> list[str]:
    inner = indent + "    "
    lines = textwrap.wrap(", ".join(numbers), 100, initial_indent=inner, subsequent_indent=inner)
    return [indent + start, *lines, indent + end]


def by_type(name: str, comment: str, rows: list[tuple[Sequence[float], str]]) -> list[str]:
    lines = ["", f"# {comment}", f"{name} = {{"]
    for dtype, (numbers, remark) in zip(PRECISIONS, rows, strict=True):
        lines += wrapped(f"{dtype}: ({remark}", map(repr, numbers), "),", "    ")
    return [*lines, "}"]


def constants() -> Iterator[tuple[str, str, Any, list[int], list[int]]]:
    """The name, a comment, the value, and the bits in its words for float32 and for float64."""
    yield "LOG_2", "The first word times an exponent is exact.", mp.log(2), [15, 24], [41, 53]
    yield "LOG2_E", "1 / log(2)", 1 / mp.log(2), [24, 24], [53, 53]
    yield "TWO_THIRDS", "2 / 3", mp.mpf(2) / 3, [24, 24], [53, 53]
    yield "DIGAMMA_ROOT", "The positive one.", DIGAMMA_ROOT, [24, 24], [53, 53]
    yield "HALF_PI", "pi / 2", mp.pi / 2, [24] * 3, [53] * 3
    comment = "In float64. All but the last word have exact products with a moderate integer."
    yield "HALF_PI_IN_SHORT_WORDS", comment, mp.pi / 2, [35, 53], [30, 30, 30, 53]


def main() -> None:
    lines = [
        '"""Written by tools/fit_polynomials.py. A polynomial\'s constant term comes first."""',
        "",
        "from jaxkernels._src.fusion.lanes.ir import FLOAT32, FLOAT64",
        "",
        "# fmt: off",
    ]
    with mp.workprec(1400):
        digits = [int(mp.ldexp(2 / mp.pi, 64 * i)) % 2**64 for i in range(20)]
    lines += wrapped("TWO_OVER_PI_BITS = (", map(hex, digits), ")")
    ratios = [float(mp.bernoulli(n) / mp.factorial(n)) for n in range(2, 26, 2)]
    lines += ["", *wrapped("EVEN_BERNOULLI_OVER_FACTORIAL = (", map(repr, ratios), ")")]
    for name, comment, value, *layouts in constants():
        lines += by_type(name, comment, [(words(value, layout), "") for layout in layouts])
    for name, formula, *problems in polynomials():
        pairs = zip(problems, PRECISIONS.values(), strict=True)
        fits = [fit(*problem, precision) for problem, precision in pairs]
        rows = [(terms, f"  # Relative error {error:.1e}.") for terms, error in fits]
        lines += by_type(name, formula, rows)
    OUTPUT.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
