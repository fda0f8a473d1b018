"""A complex number in each lane."""

from __future__ import annotations

from jaxkernels._src.fusion.lanes.ir import Scalar


class Complex:
    """Not a tuple, which a NumPy object array would unpack."""

    __slots__ = ("im", "re")

    def __init__(self, re: Scalar, im: Scalar) -> None:
        self.re, self.im = re, im

    def __add__(self, other: Complex) -> Complex:
        return Complex(self.re + other.re, self.im + other.im)

    def __sub__(self, other: Complex) -> Complex:
        return Complex(self.re - other.re, self.im - other.im)

    def __mul__(self, other: Complex) -> Complex:
        return Complex(
            self.re * other.re - self.im * other.im, self.im * other.re + self.re * other.im
        )

    def __neg__(self) -> Complex:
        return Complex(-self.re, -self.im)


Element = Scalar | Complex
