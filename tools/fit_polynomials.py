"""Writes the constants of the fused kernels' elementary functions. Needs mpmath and ruff.

python tools/fit_polynomials.py
"""

import pathlib
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import mpmath as mp
import numpy as np

mp.mp.dps = 50
OUTPUT = pathlib.Path(__file__).parents[1] / "jaxkernels/_src/fusion/scalars/coefficients.py"
PRECISIONS = {"FLOAT32": 24, "FLOAT64": 53}
Real = Callable[[Any], Any]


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
    for _ in range(200):
        root = np.sqrt(emphasis)
        solution = np.linalg.lstsq(basis * root[:, None], target * root)[0]
        emphasis *= abs(basis @ solution - target)
        emphasis = emphasis / emphasis.max() + 1e-12
    return solution


def fit(
    function: Real, weight: Real, low: Any, high: Any, count: int, precision: int
) -> tuple[tuple[float, ...], float]:
    """A polynomial and its weighted error. Later terms make up for the rounding of earlier ones."""
    size, reach = 12 * count + 40, float(max(-low, high))
    points = [low + (high - low) * mp.sinpi((i + 0.5) / size / 2) ** 2 for i in range(size)]
    values, weights = [function(x) for x in points], np.array([float(weight(x)) for x in points])
    basis = weights[:, None] * np.vander(np.array(points, float) / reach, count, increasing=True)
    terms = [mp.mpf(0)] * count

    def errors() -> np.ndarray:
        pairs = zip(points, values, strict=True)
        return weights * [float(y - mp.polyval(terms[::-1], x)) for x, y in pairs]

    # The first term is solved for repeatedly, since each solution has only float64's accuracy.
    for step in range(-2, count):
        first = max(step, 0)
        for power, change in enumerate(minimax(basis[:, first:], errors()), first):
            terms[power] += mp.mpf(change) / mp.mpf(reach) ** power
        if step >= 0:
            terms[step] = mp.mpf(rounded(terms[step], precision))
    return tuple(map(float, terms)), abs(errors()).max()


def of_square(function: Real) -> Real:
    return lambda square: function(mp.sqrt(square))


def polynomials() -> dict[str, tuple[str, list[tuple[Any, ...]]]]:
    """By name: the formula, and the arguments of `fit` for float32 and for float64.

    Each weight turns the polynomial's error into the relative error of the whole formula.
    """

    def both(*problem: Any, counts: tuple[int, int]) -> list[tuple[Any, ...]]:
        return [(*problem, count) for count in counts]

    def odd(function: Real, high: Any, counts: tuple[int, int]) -> list[tuple[Any, ...]]:
        target = of_square(lambda x: (function(x) - x) / x**3)
        return both(target, of_square(lambda x: x**3 / function(x)), 0, high**2, counts=counts)

    def exp_tail(r: Any) -> Any:
        return (mp.expm1(r) - r) / r**2

    half_log_2, quarter_pi = 0.3467, 0.8  # With room for a misrounded multiple.
    s_square = (3 - mp.sqrt(8)) ** 2
    return {
        "EXP": (
            "exp(r) = 1 + r + r**2 P(r)",
            both(exp_tail, lambda r: r**2 / mp.exp(r), -half_log_2, half_log_2, counts=(5, 10)),
        ),
        "EXPM1": (
            "expm1(r) = r + r**2 P(r)",
            both(exp_tail, lambda r: r**2 / mp.expm1(r), -half_log_2, half_log_2, counts=(6, 11)),
        ),
        "TANH": ("tanh(r) = r + r**3 P(r**2)", odd(mp.tanh, half_log_2 / 2, (3, 6))),
        "LOG": (
            "log1p(f) = f - f**2 / 2 + f**3 P(f) in float32; 2 atanh(s) = 2 s + s**3 P(s**2)",
            [
                (
                    lambda f: (mp.log1p(f) - f + f**2 / 2) / f**3,
                    lambda f: f**3 / mp.log1p(f),
                    *(mp.sqrt(0.5) - 1, mp.sqrt(2) - 1, 8),
                ),
                (
                    of_square(lambda s: 2 * (mp.atanh(s) - s) / s**3),
                    lambda z: z / 2,
                    0,
                    s_square,
                    7,
                ),
            ],
        ),
        "PRECISE_LOG": (
            "2 atanh(s) = 2 s + 2 s**3 / 3 + s**5 P(s**2)",
            both(
                of_square(lambda s: 2 * (mp.atanh(s) - s - s**3 / 3) / s**5),
                *(lambda z: z**2 / 2, 0, s_square),
                counts=(3, 8),
            ),
        ),
        "SIN": ("sin(r) = r + r**3 P(r**2)", odd(mp.sin, quarter_pi, (3, 6))),
        "COS": (
            "cos(r) = 1 - r**2 / 2 + r**4 P(r**2)",
            both(
                of_square(lambda r: (mp.cos(r) - 1 + r**2 / 2) / r**4),
                *(of_square(lambda r: r**4 / mp.cos(r)), 0, quarter_pi**2),
                counts=(3, 6),
            ),
        ),
    }


def constants() -> list[str]:
    def by_type(single: Any, double: Any) -> str:
        return f"{{FLOAT32: {single}, FLOAT64: {double}}}"

    with mp.workprec(1400):
        digits = [int(mp.ldexp(2 / mp.pi, 64 * i)) % 2**64 for i in range(20)]
    log_2, half_pi = mp.log(2), mp.pi / 2
    return [
        "# The first word times an exponent is exact.",
        f"LOG_2 = {by_type(words(log_2, [15, 24]), words(log_2, [41, 53]))}",
        f"HALF_PI = {by_type(words(half_pi, [24] * 3), words(half_pi, [53] * 3))}",
        "# In float64. All but the last word have exact products with a moderate integer.",
        "HALF_PI_IN_SHORT_WORDS = "
        + by_type(words(half_pi, [35, 53]), words(half_pi, [30, 30, 30, 53])),
        f"TWO_OVER_PI_BITS = ({', '.join(map(hex, digits))})",
    ]


def main() -> None:
    lines = [
        '"""Written by tools/fit_polynomials.py. A polynomial\'s constant term comes first."""',
        "from jaxkernels._src.fusion.lanes.ir import FLOAT32, FLOAT64",
        *constants(),
    ]
    for name, (formula, problems) in polynomials().items():
        lines += ["", f"# {formula}", f"{name} = {{"]
        for (dtype, precision), problem in zip(PRECISIONS.items(), problems, strict=True):
            terms, error = fit(*problem, precision)
            lines += [f"# Relative error {error:.1e}.", f"{dtype}: {terms},"]
        lines.append("}")
    OUTPUT.write_text("\n".join(lines) + "\n")
    subprocess.run([sys.executable, "-m", "ruff", "format", OUTPUT], check=True)


if __name__ == "__main__":
    main()
