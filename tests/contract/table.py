"""The table of operations. A test fails if a public function, or a target, is missing from it."""

import jax.numpy as jnp
import numpy as np
import scipy.linalg

import jaxkernels
from contract.control_rows import CONTROL
from contract.operands import (
    band,
    columns,
    deficient,
    definite,
    dense_definite,
    general,
    general_tall,
    general_wide,
    indefinite,
    large_vector,
    longer_columns,
    of_order,
    off_diagonal,
    pivoted,
    pivots,
    real,
    real_diagonal,
    right_of_zero,
    rows,
    short_vector,
    small,
    square,
    tall,
    triangular,
    unit_determinant,
    vector,
)
from contract.rows import SCIPY, Row, Variant, given
from jaxkernels._src.primitives.product import product


def outer(u, vh):
    """Each column of u times its row of vh."""
    return u[..., :, :, None] * vh[..., None, :, :]


def eigh_projectors(results):
    w, v = results
    return w, outer(v, v.mT.conj())


def svd_terms(results):
    u, s, vh = results
    return s, outer(u, vh)


def spectral_sums(results):
    w, vl, vr = results
    return (jnp.exp(w / 2)[..., None, :] * (vl * vl + 2 * vr * vr)).sum(-1)


def from_schur_form(results):
    t, z = results
    return z @ (jnp.triu(t) if jnp.iscomplexobj(t) else t) @ z.mT.conj()


def last_as(keyword):
    return lambda fn, *operands: fn(*operands[:-1], **{keyword: operands[-1]})


def times_reflectors(a, taus, c):
    for k in reversed(range(len(taus))):
        v = np.concatenate([np.zeros(k, a.dtype), np.ones(1, a.dtype), a[k + 1 :, k]])
        c = c - taus[k] * np.outer(v, v.conj() @ c)
    return c


def adjoint_times(namespace, a, b):
    if namespace is not jaxkernels:
        return a.mT.conj() @ b
    return product(a, b, transpose_a=True, conjugate_a=True)


def changed_factor(sign):
    def reference(r, w):
        r = np.triu(r)
        return np.linalg.cholesky(r.conj().T @ r + sign * np.outer(w, w.conj()), upper=True)

    return reference


def pivoted_factor(a):
    pstrf = scipy.linalg.get_lapack_funcs("pstrf", [a])
    factor, order, rank, _ = pstrf(a, lower=True)
    return np.tril(factor), order - 1, rank


def estimated_rcond(a):
    getrf, gecon = scipy.linalg.get_lapack_funcs(["getrf", "gecon"], [a])
    return gecon(getrf(a)[0], np.linalg.norm(a, 1))[0]


def dense_eigh(d, e):
    return scipy.linalg.eigh(np.diag(d.real) + np.diag(e, 1), lower=False)


FACTORIZATIONS = [
    Row("linalg.cholesky", [dense_definite], given(upper=True), order=5),
    Row("scipy.linalg.cho_solve", [square, columns], lambda fn, c, b: fn((c, False), b), order=5),
    Row("linalg.solve", [pivoted, columns], order=5),
    Row("linalg.inv", [pivoted], order=5),
    Row("linalg.det", [unit_determinant], order=5),
    Row("linalg.slogdet", [pivoted], order=5),
    Row("lax.linalg.lu", [general_tall], order=5),
    Row("scipy.linalg.lu_factor", [general_wide], order=5),
    Row(
        "scipy.linalg.lu_solve",
        [square, pivots, columns],
        lambda fn, a, p, b: fn((a, p), b),
        order=5,
    ),
    Row(
        "scipy.linalg.lu_solve-adjoint",
        [square, pivots, columns],
        lambda fn, a, p, b: fn((a, p), b, trans=2),
        order=5,
    ),
    Row(
        "scipy.linalg.solve_triangular",
        [dense_definite, columns],
        given(trans="C", lower=True),
        order=5,
    ),
    Row("lax.linalg.triangular_solve", [dense_definite, rows], given(unit_diagonal=True), order=5),
    Variant("lax.linalg.triangular_solve-left", [square, columns], given(left_side=True)),
    *(
        Variant(name, [definite])
        for name in ("linalg.cholesky_ex", "scipy.linalg.cholesky", "lax.linalg.cholesky")
    ),
    *(
        Variant(name, [square])
        for name in ("linalg.inv_ex", "scipy.linalg.det", "scipy.linalg.inv", "scipy.linalg.lu")
    ),
    Variant("scipy.linalg.cho_factor", [definite], lambda fn, a: fn(a)[0]),
    Variant("linalg.det-singular", [deficient]),
    Variant("linalg.matrix_power", [square], given(-2)),
    Variant("linalg.matrix_power-positive", [square], given(3)),
    Variant("linalg.solve_ex", [square, columns]),
    Variant("scipy.linalg.solve", [square, columns]),
    Variant("scipy.linalg.solve-pos", [definite, columns], given(assume_a="pos")),
    Variant("linalg.tensorinv", [square], given(ind=1), takes_batches=False),
    Variant("linalg.tensorsolve", [square, vector], takes_batches=False),
    Variant("lax.linalg.lu_pivots_to_permutation", [pivots], given(3)),
]

DECOMPOSITIONS = [
    Row("linalg.qr-complete", [general_tall], given("complete")),
    Row("linalg.qr-raw", [general_tall], given("raw"), differentiable=False),
    Row(
        "lax.linalg.ormqr",
        [square, vector, columns],
        reference=times_reflectors,
        plain_export_on=(),
    ),
    Row("linalg.eigh", [general], unique=eigh_projectors),
    Row("linalg.svd", [general_tall], given(full_matrices=False), unique=svd_terms),
    Row("linalg.pinv", [general_wide]),
    Row(
        "linalg.lstsq",
        [general_tall, longer_columns],
        unique=lambda results: results[0],
        takes_batches=False,
    ),
    *(
        Variant(name, [definite])
        for name in ("linalg.eigh_ex", "linalg.eigvalsh", "scipy.linalg.eigh", "lax.linalg.eigh")
    ),
    *(Variant(f"linalg.{name}", [tall]) for name in ("qr", "svd_ex", "svdvals", "matrix_rank")),
    *(
        Variant(f"{module}.linalg.{name}", [square])
        for module in ("scipy", "lax")
        for name in ("qr", "svd")
    ),
    Variant("linalg.svd-full", [tall]),
    Variant("linalg.svd-hermitian", [definite], given(hermitian=True)),
    Variant("linalg.pinv-singular", [deficient]),
    Variant("linalg.pinv-rtol", [tall, small], last_as("rtol"), takes_batches=False),
    Variant("linalg.matrix_rank-rtol", [tall, small], last_as("rtol"), takes_batches=False),
    Variant(
        "linalg.lstsq-rcond",
        [general_tall, longer_columns, small],
        last_as("rcond"),
        takes_batches=False,
    ),
    Variant("scipy.linalg.eigh-generalized", [definite, definite]),
    Variant("scipy.linalg.qr_multiply", [square, square]),
    Variant("lax.linalg.householder_product", [tall, vector]),
]

NORMS = [
    Variant("linalg.cond", [square]),
    Variant("linalg.cond-1", [square], given(1)),
    Variant("linalg.matrix_norm", [tall]),
    *(Variant(f"linalg.matrix_norm-{p}", [tall], given(ord=p)) for p in (1, 2, "nuc", np.inf)),
    *(
        Variant(f"linalg.{name}-{p}", [tall], given(axis=-1, ord=p))
        for name in ("norm", "vector_norm")
        for p in (0, 1, 2, 3, -1, np.inf)
    ),
]

_FORM = {"differentiable": False, "plain_export_on": ("cpu",)}
SCHUR_FORMS = [
    Row(
        "linalg.eigvals",
        [general],
        unique=lambda w: jnp.exp(w / 2).sum(-1),
        plain_export_on=("cpu",),
    ),
    Row(
        "lax.linalg.eig",
        [general],
        given(enable_eigvec_derivs=True),
        unique=spectral_sums,
        plain_export_on=("cpu",),
    ),
    Row("scipy.linalg.schur", [general], unique=from_schur_form, **_FORM),
    Row(
        "scipy.linalg.rsf2csf-of-schur",
        [general],
        apply=lambda ns, a: ns.scipy.linalg.rsf2csf(*ns.scipy.linalg.schur(a)),
        unique=from_schur_form,
        takes_empty_matrices=False,
        **_FORM,
    ),
    Row("scipy.linalg.hessenberg", [general], given(calc_q=True), **_FORM),
    *(
        Variant(name, [square], differentiable=False)
        for name in ("linalg.eig", "linalg.eig_ex", "lax.linalg.schur", "lax.linalg.hessenberg")
    ),
    Variant("scipy.linalg.rsf2csf", [triangular, square], differentiable=False),
]

_BY_SCHUR_FORM = {"reference": SCIPY, "plain_export_on": ("cpu",)}
MATRIX_FUNCTIONS = [
    Row("scipy.linalg.expm", [general], reference=SCIPY),
    Row("scipy.linalg.sqrtm", [right_of_zero], complex_results=True, **_BY_SCHUR_FORM),
    Row("scipy.linalg.logm", [right_of_zero], complex_results=True, **_BY_SCHUR_FORM),
    Row("scipy.linalg.polar", [general_tall], reference=SCIPY),
    Row(
        "scipy.linalg.solve_sylvester",
        [right_of_zero, of_order(2, right_of_zero), columns],
        **_BY_SCHUR_FORM,
    ),
    Row(
        "scipy.linalg.funm_hermitian",
        [general],
        given(jnp.exp),
        reference=lambda a: scipy.linalg.expm((a + a.conj().T) / 2),
    ),
    Variant(
        "scipy.linalg.funm_hermitian-closure",
        [definite, small],
        lambda fn, a, rate: fn(a, lambda w: jnp.exp(rate[..., None] * w)),
    ),
    Variant("scipy.linalg.expm_frechet", [square, square], takes_batches=False),
]

BANDED = [
    Row("lax.linalg.tridiagonal_solve", [vector, large_vector, vector, columns]),
    Row(
        "scipy.linalg.solve_banded",
        [band(4, 1), columns],
        lambda fn, *xs: fn((2, 1), *xs),
        reference=SCIPY,
    ),
    Row("scipy.linalg.cholesky_banded", [band(3, 2)], reference=SCIPY),
    Row(
        "scipy.linalg.cho_solve_banded",
        [band(3, 0), columns],
        lambda fn, c, b: fn((c, True), b),
        reference=SCIPY,
    ),
    Row(
        "scipy.linalg.eigh_tridiagonal",
        [vector, off_diagonal],
        unique=eigh_projectors,
        reference=dense_eigh,
        takes_batches=False,  # Stock does not, and its types are compared.
    ),
    Row(
        "lax.linalg.tridiagonal",
        [real_diagonal],
        given(lower=False),
        differentiable=False,
        promotes=False,
        takes_empty_matrices=False,
    ),
    Row("scipy.linalg.solveh_banded", [band(3, 2), columns], reference=SCIPY),
    Variant("scipy.linalg.eigvalsh_tridiagonal", [vector, off_diagonal]),
]

RANK = [
    Row("lax.linalg.cholesky_update", [square, vector], reference=changed_factor(1)),
    Row(
        "scipy.linalg.qr-pivoted",
        [tall],
        given(mode="economic", pivoting=True),
        reference=SCIPY,  # JAX 0.10.2 cannot differentiate a batch.
        plain_export_on=(),
    ),
    Row("scipy.linalg.ldl", [indefinite], reference=SCIPY),
    Row("lax.linalg.cholesky_downdate", [square, short_vector], reference=changed_factor(-1)),
    Row("lax.linalg.pivoted_cholesky", [definite], reference=pivoted_factor),
    Row(
        "linalg.rcond",
        [square],
        reference=estimated_rcond,
        differentiable=False,
        takes_empty_matrices=False,
    ),
    Row("scipy.linalg.pinvh", [definite], reference=SCIPY),
    Variant("lax.linalg.pivoted_cholesky-rtol", [definite, small], last_as("rtol")),
    Variant("scipy.linalg.qr_multiply-pivoted", [square, square], given(pivoting=True)),
]

TRANSFORMS = [
    Row("fft.fft", [general_wide], stock_serves_gpu=True),
    Row("fft.rfft2", [real(general_wide)], stock_serves_gpu=True),
    Row("fft.irfft2", [general_wide], promotes=False, stock_serves_gpu=True),
    Row("scipy.fft.dct", [general_wide], given(norm="ortho")),
    Row("scipy.fft.idstn", [general_wide], given(4, axes=(-2, -1)), reference=SCIPY),
    *(
        Variant(f"scipy.fft.{name}", [square], takes_batches=False)
        for name in ("idct", "dctn", "idctn", "dst", "idst", "dstn")
    ),
    Variant("fft.irfft2-square", [square]),
    *(
        Variant(f"fft.{name}", [square], takes_batches=False)
        for name in (
            *("fft2", "fftn", "ifft", "ifft2", "ifftn", "hfft", "ihfft"),
            *("rfft", "rfftn", "irfft", "irfftn"),
        )
    ),
]

# tests/matmul has the contract of the public function, whose routes and epilogues need more.
PRODUCTS = [
    Row(
        "matmul-primitive",
        [general_wide, columns],
        apply=adjoint_times,
        order=5,
        promotes=False,
        stock_is_faster=True,
    ),
    Variant("matmul", [square, columns]),
    Variant(
        "matmul-epilogue",
        [square, square, vector, small],
        lambda fn, a, c, bias, s: fn(a, a, c=c, bias=bias, alpha=s, beta=s),
        takes_batches=False,
    ),
]

TABLE = [
    *FACTORIZATIONS,
    *DECOMPOSITIONS,
    *NORMS,
    *SCHUR_FORMS,
    *MATRIX_FUNCTIONS,
    *BANDED,
    *RANK,
    *CONTROL,
    *TRANSFORMS,
    *PRODUCTS,
]
WHOLE = [row for row in TABLE if not isinstance(row, Variant)]
