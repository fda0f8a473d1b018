"""Calls every kernel once on a few matrices: quick enough to run under compute-sanitizer."""

import argparse

import jax
import numpy as np

from jaxkernels import linalg
from jaxkernels.lax import linalg as lax_linalg
from jaxkernels.scipy import linalg as scipy_linalg
from support import DTYPES, normal, positive_definite, seeded

ORDERS = (1, 2, 3, 4, 5, 6, 7, 8, 13, 23, 32, 40, 64, 81, 128)


def direct(a, b):
    factors = scipy_linalg.lu_factor(a)
    reflectors, tau = linalg.qr(b[..., :-1], mode="raw")
    return [
        scipy_linalg.cho_solve(scipy_linalg.cho_factor(a), b),
        scipy_linalg.lu_solve(factors, b[..., :1], trans=2),
        scipy_linalg.solve_triangular(a[:1], b),
        linalg.solve(a, b[..., :1]),
        linalg.inv(a),
        linalg.det(a),
        linalg.slogdet(a),
        lax_linalg.lu(b[..., : a.shape[-1] // 2 + 1]),
        linalg.qr(a),
        lax_linalg.householder_product(reflectors.mT, tau),
        lax_linalg.ormqr(reflectors.mT, tau, b),
        scipy_linalg.hessenberg(a),
    ]


def iterative(a, b):
    square = b[..., :-1]
    return [
        linalg.eigh(a),
        linalg.eigvalsh(a),
        linalg.svd(square),
        linalg.svdvals(b[..., : a.shape[-1] // 2 + 1]),
        lax_linalg.eig(square),
        scipy_linalg.expm_frechet(square, a),
        scipy_linalg.logm(a),
        scipy_linalg.sqrtm(a),
        scipy_linalg.solve_sylvester(a, a, square),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=DTYPES)
    parser.add_argument("--orders", nargs="+", type=int, default=ORDERS)
    parser.add_argument("--only", choices=["direct", "iterative"])
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    for dtype in options.dtypes:
        for n in options.orders:
            rng, batch = seeded(n), 5 if n <= 32 else 2
            a, b = (
                positive_definite(rng, (batch, n, n), dtype),
                normal(rng, (batch, n, n + 1), dtype),
            )
            a[-1, 0, 0] = np.nan
            for program in direct, iterative:
                if options.only in (None, program.__name__):
                    results = jax.tree.leaves(jax.jit(program)(a, b))
                    assert all(np.isfinite(np.asarray(x)[0]).all() for x in results), (dtype, n)
            print(dtype, n, flush=True)


if __name__ == "__main__":
    main()
