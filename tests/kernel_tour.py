"""Calls every kernel once on a few matrices: quick enough to run under compute-sanitizer."""

import argparse
import os

import jax
import numpy as np

from jaxkernels import linalg
from jaxkernels._src.primitives.exponential import EXPM, EXPM_FRECHET
from jaxkernels._src.primitives.triangular_functions import TRLOG, TRSQRT, TRSYL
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
        linalg.det(a / 4),
        linalg.slogdet(a),
        lax_linalg.lu(b[..., : a.shape[-1] // 2 + 1]),
        linalg.qr(a),
        lax_linalg.householder_product(reflectors.mT, tau),
        lax_linalg.ormqr(reflectors.mT, tau, b),
        scipy_linalg.hessenberg(a),
    ]


def iterative(a, b):
    square, as_complex = b[..., :-1], a.astype(np.promote_types(a.dtype, np.complex64))
    return [
        linalg.eigh(a),
        linalg.eigvalsh(a),
        linalg.svd(square),
        linalg.svdvals(b[..., : a.shape[-1] // 2 + 1]),
        lax_linalg.eig(square),
        lax_linalg.schur(square),
        EXPM(square),
        EXPM_FRECHET(square, a),
        TRSQRT(as_complex),
        TRLOG(as_complex),
        TRSYL(as_complex, as_complex, as_complex),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=DTYPES)
    parser.add_argument("--orders", nargs="+", type=int, default=ORDERS)
    parser.add_argument("--only", choices=["direct", "iterative"])
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    # Spares the sanitizer work that is not ours.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0 --xla_gpu_enable_command_buffer="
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
