"""Random matrices with structure that makes iterations slow, drawn thousands at a time."""

import numpy as np

from support import adjoint, normal

FAMILIES = {}


def family(draw):
    FAMILIES[draw.__name__] = draw
    return draw


class Draw:
    """Makes a stack of `count` matrices of order n. Each choice is made anew for each member."""

    def __init__(self, rng, count, n, dtype):
        self.rng, self.count, self.n, self.dtype = rng, count, n, np.dtype(dtype)
        self.digits = -np.log10(float(np.finfo(dtype).eps))
        self.i, self.j = np.indices((n, n))
        self.eye = np.eye(n)

    def uniform(self, low, high, rows=1, columns=1):
        return self.rng.uniform(low, high, (self.count, rows, columns))

    def integers(self, low, high, rows=1, columns=1):
        return self.rng.integers(low, high + 1, (self.count, rows, columns))

    def signs(self, rows=1, columns=1):
        return 2.0 * self.integers(0, 1, rows, columns) - 1

    def one_of(self, *choices):
        which = self.integers(0, len(choices) - 1).ravel()
        choices = np.broadcast_arrays(*choices, which[:, None, None])[:-1]
        chosen = np.empty(choices[0].shape, np.result_type(*choices))
        for index, choice in enumerate(choices):
            chosen[which == index] = choice[which == index]
        return chosen

    def _few_normal(self):
        """Members share these, which would cost more to draw than to decompose."""
        shape = (self.count // 8 + 1, self.n, self.n)
        return normal(self.rng, shape, np.result_type(self.dtype, float))

    def _dealt(self, few):
        return few[self.rng.integers(len(few), size=self.count)]

    def normal(self):
        return self._dealt(self._few_normal())

    def small(self):
        """Anything from 1 down to well below eps."""
        return 10 ** -self.uniform(0, 1.5 * self.digits)

    def wild(self, rows=1, columns=1):
        """Magnitudes about 1, or so far from it either way that their squares leave the range."""
        widest = 0.45 * np.log10(float(np.finfo(self.dtype).max))
        spread = self.uniform(0, 1) * self.one_of(1, self.digits, 2 * self.digits, widest)
        return np.exp(np.log(10) * spread * self.uniform(-1, 1, rows, columns))

    def pattern(self):
        """Full, Hessenberg, tridiagonal with and without its diagonal, bidiagonal or sparse."""
        offset = self.j - self.i
        sparse = self.uniform(0, 1, self.n, self.n) < 2.5 / self.n
        bidiagonal = (offset == 0) | (offset == 1)
        return self.one_of(
            True, offset >= -1, abs(offset) <= 1, abs(offset) == 1, bidiagonal, sparse
        )

    def rotated(self, a):
        q = self._dealt(np.linalg.qr(self._few_normal())[0])
        return q @ a @ adjoint(q)

    def clusters(self):
        """A row of values in up to three tight groups."""
        centres = np.floor(self.uniform(0, 1, 1, self.n) * self.integers(1, 3))
        spread = self.one_of(0, 1, 1) * self.small() * self.uniform(-1, 1, 1, self.n)
        return centres - self.integers(0, 1) + spread


@family
def graded(d):
    steps = d.one_of(d.i[:, :1], d.i[::-1, :1], abs(2 * d.i[:, :1] - d.n)) / d.n
    grades = d.wild() ** steps
    entries = d.one_of(d.normal(), 1, d.signs(d.n, d.n)) * d.pattern()
    return grades * entries * d.one_of(1, grades.mT, 1 / grades.mT)


@family
def badly_scaled(d):
    factors = np.sqrt(d.wild(d.n))
    sizes = d.one_of(factors / factors.mT, factors * factors.mT, d.wild(d.n, d.n))
    return sizes * d.one_of(d.normal(), d.signs(d.n, d.n)) * d.pattern()


@family
def nearly_defective(d):
    links = (d.j == d.i + 1) * (d.uniform(0, 1, d.n) < 0.8) * d.one_of(1, d.wild())
    jordan = d.eye * np.sort(d.clusters()) + links
    corner = (d.i == d.n - 1) & (d.j == 0)
    a = jordan + d.small() * d.one_of(0, corner, d.normal(), d.j == d.i - 1)
    return d.one_of(a, a.mT, d.rotated(a))


@family
def clustered(d):
    values = d.clusters()
    turns = (d.j == d.i ^ 1) * np.sign(d.j - d.i) * values[..., np.arange(d.n) // 2 * 2]
    a = d.one_of(d.eye * values, d.eye * values, turns + d.eye * d.integers(0, 1))
    coupled = a + d.small() * (abs(d.i - d.j) == 1)
    return d.one_of(coupled, d.rotated(a))


@family
def companion(d):
    roots = d.one_of(d.clusters(), d.uniform(-1, 1, 1, d.n), d.signs(1, d.n))
    polynomial = np.tile(np.eye(1, d.n + 1), (d.count, 1, 1))
    for k in range(d.n):
        polynomial[..., 1:] -= roots[..., k : k + 1] * polynomial[..., :-1]
    sparse = d.integers(-1, 1, 1, d.n) * d.one_of(1, d.wild(1, d.n))
    top = d.one_of(-polynomial[..., 1:], sparse, sparse * (d.j[:1] % 2))
    a = (d.i == 0) * top + (d.j == d.i - 1)
    return d.one_of(a, a.mT, a[:, ::-1, ::-1])


@family
def cyclic(d):
    shuffle = d.uniform(0, 1, d.n).argsort(1)
    links = d.one_of(d.i == (d.j + 1) % d.n, d.j == (d.i + 1) % d.n, d.j == shuffle)
    weights = d.one_of(1, d.signs(d.n), d.wild(d.n), 1 + d.small() * d.signs(d.n))
    diagonal = d.eye * d.one_of(0, 0, 1, d.wild())
    return links * weights + diagonal + d.one_of(0, 0, d.small()) * d.normal()


@family
def coupled_blocks(d):
    """Nearly equal 2 by 2 blocks, often far from normal, whose values a weak coupling splits."""
    pair, size = d.j == d.i ^ 1, d.one_of(1, d.wild(), d.wild())
    heavy = (d.j > d.i) ^ (d.one_of(0, d.i // 2 % 2, d.integers(0, 1, d.n)[:, d.i[:, 0] // 2]) > 0)
    blocks = pair * np.where(heavy, size, 1) * np.where(d.j > d.i, 1, d.one_of(-1, -1, 1))
    neighbours = (abs(d.i - d.j) == 1) & ~pair
    corner = (d.i == 0) & (d.j == d.n - 1)
    links = d.one_of(neighbours, neighbours | corner, (neighbours & (d.i > d.j)) | corner)
    coupling = links * d.signs(d.n, d.n) * d.one_of(1, d.small(), d.small(), d.wild())
    return blocks + coupling + d.eye * d.one_of(0, 0, 1, d.wild())


@family
def ring_of_blocks(d):
    """Equal rotations in a ring, coupled one way by as little as a few eps."""
    rotations = (d.j == d.i ^ 1) * np.sign(d.j - d.i) * d.uniform(1, 2)
    corner = (d.i == 0) & (d.j == d.n - 1)
    weakness = 10 ** -d.one_of(d.uniform(0, d.digits), d.digits - d.uniform(0, 3))
    links = (d.j == d.i - 1) & (d.i % 2 == 0)
    return rotations + weakness * (links + corner * d.signs()) + d.eye * d.integers(0, 1)


@family
def glued(d):
    """Copies of Wilkinson's matrix or of a Toeplitz one, joined by small entries."""
    period = d.integers(2, max(d.n // 2, 2))
    diagonal = d.one_of(abs(d.i % period - (period - 1) / 2), 0, 1, 2)
    links = np.where(np.maximum(d.i, d.j) % period == 0, d.small(), 1)
    below = d.one_of(1, 1, -1, 0)
    return d.eye * diagonal + links * ((d.j == d.i + 1) + below * (d.j == d.i - 1))


@family
def integer(d):
    """Exact ties, zeros and low ranks."""
    outer = d.integers(-2, 2, d.n) * d.integers(-2, 2, 1, d.n)
    return 1.0 * d.one_of(d.integers(-1, 1, d.n, d.n), outer, outer + d.eye) * d.pattern()


def draw_matrices(name, rng, count, n, dtype, hermitian):
    d = Draw(rng, count, n, dtype)
    a = FAMILIES[name](d)
    if d.dtype.kind == "c":
        phases = np.exp(1j * d.uniform(0, 2 * np.pi, n))
        a = a * d.one_of(1, phases * adjoint(phases), phases[:, :1], phases)
    if hermitian:
        a = (a + adjoint(a)) / 2
    # Within these bounds no result overflows, and squares do.
    largest = np.abs(a).max((1, 2), keepdims=True)
    unit = a * 2.0 ** -np.frexp(largest)[1]
    exponent = d.one_of(0, d.integers(-1, 1) * np.finfo(dtype).maxexp // 2)
    a = np.ascontiguousarray(unit * 2.0**exponent, dtype)
    parts = a.view(a.real.dtype)
    parts[np.abs(parts) < np.finfo(dtype).tiny] = 0  # Kernels may flush subnormals.
    return a
