"""Adds to saved/ the fixtures that are missing. It never rewrites one: they stand for users' files.

Run `PYTHONPATH=tests python tests/export/make_fixtures.py` after adding a line to CASES. It needs
the CUDA library, but no GPU.
"""

import importlib
import inspect
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import control_cases
import jax
import jax.numpy as jnp
import numpy as np

import jaxkernels
from jaxkernels._src import routing
from jaxkernels._src.core.matrices import adjoint
from jaxkernels._src.core.registry import PLATFORMS
from jaxkernels._src.primitives.banded import GBTRF, GBTRS, GTSV, PBTRF, PBTRS
from jaxkernels._src.primitives.cholesky import POTRF, POTRS
from jaxkernels._src.primitives.cholesky_update import CHOLESKY_UPDATE
from jaxkernels._src.primitives.determinant import DET, SLOGDET
from jaxkernels._src.primitives.eigh import SYEVD
from jaxkernels._src.primitives.exponential import EXPM, EXPM_FRECHET
from jaxkernels._src.primitives.ldl import LDL
from jaxkernels._src.primitives.lu import GETRF, getrs, permutation
from jaxkernels._src.primitives.product import matmul, product
from jaxkernels._src.primitives.qr import GEQP3, GEQRF, QR
from jaxkernels._src.primitives.reflectors import ORGQR, ORMQR
from jaxkernels._src.primitives.schur import GEES, GEHRD, geev
from jaxkernels._src.primitives.solve import GESV, INV
from jaxkernels._src.primitives.svd import GESDD
from jaxkernels._src.primitives.triangular import trsm
from jaxkernels._src.primitives.triangular_functions import TRLOG, TRSQRT, TRSYL
from jaxkernels._src.primitives.tridiagonal import STEV, SYTRD
from support import seeded

FOLDER = Path(__file__).parent / "saved"
EXPORTED = FOLDER / "exported.npz"
CUBIN_CAPABILITY = 90
FUSED_ARCHITECTURE = "x86_64"


class Case(NamedTuple):
    """A function of square complex matrices, which are diagonally dominant and differ.

    Its results must be fixed by the target's contract, to single precision or better: no signs of
    eigenvectors. The CUDA order is large, so that the call has its workspace.
    """

    function: Callable
    cuda_order: int = 128
    reference: Callable | None = None  # Gives the results, if `function` runs only on a GPU.
    fuse: bool | str = False


def _compose(u, values, vh):
    return matmul(u * values[..., None, :].astype(u.dtype), vh)


def _eigh(w, v, status):
    return w, _compose(v, w, adjoint(v)), status


def _svd(s, u, vh, status):
    return s, _compose(u, s, vh), status


def _schur(t, z, status):
    return matmul(matmul(z, jnp.triu(t)), adjoint(z)), status


def _eig(w, vl, vr, status):
    return _compose(vl, w, adjoint(vl)), _compose(vr, w, adjoint(vr)), status


def _first_steps(h, tau):
    """Rounding errors can grow with each step."""
    return h[..., :5], tau[..., :5]


def _pivots(a):
    return GETRF(jnp.roll(a, 1, -2))[1]


def _reflectors(a):
    return a, a[..., 0] / 4


def _band(a):
    """Four diagonals, of which the first dominates, each as long as `a` has entries."""
    flat = a.reshape(2, -1)
    return jnp.stack([flat + 16, flat[:, ::-1], flat * 1j, -flat], -2)


def _column(b):
    return b.reshape(2, -1, 1)


def _band_factors(a):
    return GBTRF(_band(a)[:, (1, 0, 2, 3), :], subdiagonals=2)


def _stev(a):
    w, v = STEV(jnp.diagonal(a, 0, 1, 2).real, a[:, 0, 1:].real, vectors=True)
    return w, _compose(v, jnp.exp(w), v.mT)


def _triton_softmax(a):
    sys.path.append(str(FOLDER.parents[1] / "extend"))
    samples = importlib.import_module("triton_samples")
    return samples.softmax(compute_capability=CUBIN_CAPABILITY)(a.real.astype("float32"))


def _fused(a):
    sys.path.append(str(FOLDER.parents[1] / "fusion"))
    return importlib.import_module("target_support").inverses_and_their_sum(a)


def _fused_cuda(a):
    sys.path.append(str(FOLDER.parents[1] / "fusion"))
    return importlib.import_module("cuda_target_support").triple(a.real)


def _iterated(a):
    """A loop of each member's own length, a routine, and a sum over the batch."""

    def member(a):
        def step(state):
            return state[0] + 1, jaxkernels.linalg.solve(a, jnp.sin(state[1]))

        return jax.lax.while_loop(lambda state: state[1].sum() > 0.01, step, (0, a[0]))

    trips, x = jax.vmap(member)(
        jnp.tile(a.real, (9, 1, 1)) + jnp.arange(18, dtype="float32")[:, None, None] / 64
    )
    return trips, x.sum(0)


def _fused_reference(a):
    inverses = jnp.linalg.inv(jnp.linalg.cholesky(a))
    return inverses, inverses.sum(0, keepdims=True), jnp.array(False)


CASES = {
    "potrf": Case(lambda a: POTRF(a, lower=False, symmetrize=True)),
    "potrs": Case(lambda a, b: POTRS(a[:1], b, lower=True)),
    "getrf": Case(lambda a: GETRF(jnp.roll(a, 1, -2))),
    "getrs": Case(lambda a, b: getrs(a, _pivots(a), b, transpose=True, conjugate=False)),
    "lu_pivots_to_permutation": Case(lambda a: permutation(_pivots(a), a.shape[-1])),
    "trsm": Case(lambda a, b: trsm(a[:1], b, lower=True, left=False, conjugate=True)),
    "gesv": Case(lambda a, b: GESV(a, b[..., :2])),
    "inv": Case(lambda a: INV(a)),
    "det": Case(lambda a: DET(a)),
    "slogdet": Case(lambda a: SLOGDET(a)),
    "geqrf": Case(lambda a: GEQRF(a)),
    "orgqr": Case(lambda a: ORGQR(*_reflectors(a))),
    "ormqr": Case(lambda a, b: ORMQR(*_reflectors(a), b, left=True, adjoint=True)),
    "qr": Case(lambda a: QR(a[..., :-1], form="complete")),
    "syevd": Case(lambda a: _eigh(*SYEVD(a, lower=False, symmetrize=False, vectors=True))),
    "gesdd": Case(lambda a: _svd(*GESDD(a[..., :-1], form="thin"))),
    "gehrd": Case(lambda a: _first_steps(*GEHRD(a))),
    "gees": Case(lambda a: _schur(*GEES(a, vectors=True))),
    "geev": Case(lambda a: _eig(*geev(a, left=True, right=True))),
    "expm": Case(lambda a: EXPM(a)),
    "expm_frechet": Case(lambda a, b: EXPM_FRECHET(a, b)),
    "trsqrt": Case(lambda a: TRSQRT(a)),
    "trlog": Case(lambda a: TRLOG(a)),
    "trsyl": Case(lambda a, b, c: TRSYL(a, b, c)),
    "gtsv": Case(lambda a, b: GTSV(*(_band(a)[:, i] for i in (1, 0, 2)), _column(b))),
    "gbtrf": Case(_band_factors),
    "gbtrs": Case(
        lambda a, b: GBTRS(*_band_factors(a), _column(b), subdiagonals=2, transpose=True)
    ),
    "pbtrf": Case(lambda a: PBTRF(_band(a), lower=True)),
    "pbtrs": Case(lambda a, b: PBTRS(_band(a)[:1, ::-1], _column(b), lower=False)),
    "stev": Case(_stev),
    "sytrd": Case(lambda a: [x[..., :3] for x in SYTRD(a, lower=True)]),
    "cholesky_update": Case(lambda a, b: CHOLESKY_UPDATE(a, b[:, 0] / 4, downdate=True)),
    "geqp3": Case(lambda a: GEQP3(a, form="reduced")),
    "pstrf": Case(lambda a: jaxkernels.lax.linalg.pivoted_cholesky(a, max_rank=4)),
    "gecon": Case(lambda a: jaxkernels.linalg.rcond(a, np.inf)),
    "ldl": Case(lambda a: LDL(a, lower=False, hermitian=True)),
    **{name: Case(function) for name, function in control_cases.FUNCTIONS.items()},
    "matmul": Case(lambda a, b: product(a[:1], b, transpose_a=True, conjugate_b=True), 8),
    "fft": Case(lambda a: jaxkernels.fft.ifft2(a)),
    "rfft": Case(lambda a: jaxkernels.fft.rfft2(a.real)),
    "irfft": Case(lambda a: jaxkernels.fft.irfft2(a, s=(5, 9))),
    "dct": Case(lambda a: jaxkernels.scipy.fft.dstn(a, 3, axes=(1, 2), norm="ortho")),
    "fused_matmul": Case(
        lambda a, b, c: jaxkernels.matmul(
            a, b[0], c=c, alpha=2j, beta=0.5, bias=c[0, 0], trans_a="C"
        ),
        144,
    ),
    "fused": Case(_fused, reference=_fused_reference),
    "fused_choice": Case(_iterated, fuse="always"),
    "fused_cuda": Case(_fused_cuda, 40, lambda a: (3 * a.real, jnp.int32(1))),
    "cubin": Case(_triton_softmax, 40, lambda a: jax.nn.softmax(a.real.astype("float32"))),
}


def path_of(target):
    return FOLDER / f"{target.name}.{PLATFORMS[target.platform]}.npz"


def _matrices(rng, n, dtype):
    """Two Toeplitz matrices with a graded diagonal, which compress to almost nothing."""
    real, imaginary = rng.integers(-4, 5, (2, 2, 2 * n)) / (8 * 2 ** np.ceil(np.log2(n)))
    steps = np.arange(n)
    toeplitz = (real + 1j * imaginary)[:, n + steps - steps[:, None]]
    return (toeplitz + np.diag(2 + steps / n)).astype(dtype)


def _thinned(x):
    """At most 8 entries along each axis."""
    return x[tuple(slice(None, None, -(-n // 8)) for n in x.shape)] if x.size else x


def _write(path, module, inputs, outputs, **more):
    np.savez_compressed(
        path,
        module=np.frombuffer(module, np.uint8),
        **{f"in_{i}": x for i, x in enumerate(inputs)},
        **{f"out_{i}": x for i, x in enumerate(outputs)},
        **more,
    )
    print("added", path)


def add_saved_module(target):
    case, platform = CASES[target.name.removeprefix("jaxkernels_")], PLATFORMS[target.platform]
    n, dtype = (5, "complex64") if platform == "cpu" else (case.cuda_order, "complex128")
    rng = seeded(target.name)
    inputs = [_matrices(rng, n, dtype) for _ in inspect.signature(case.function).parameters]

    def thinned(function):
        return jax.jit(lambda *xs: [_thinned(y) for y in jax.tree.leaves(function(*xs))])

    # Routing must not hand this target's call to XLA.
    with mock.patch.object(routing, "BUILT_INTO_XLA", routing.BUILT_INTO_XLA - {target.name}):
        exported = jaxkernels.export.export(thinned(case.function), platforms=[platform])(*inputs)
    with tempfile.TemporaryDirectory() as folder:
        jaxkernels.export.save(exported, f"{folder}/module", fuse=case.fuse)
        module = Path(folder, "module").read_bytes()
    assert target.name.encode() + b"\0" in module, f"its case does not call {target}"
    contract = {name: getattr(target, name) for name in ("signature", "attributes", "dtypes")}
    _write(
        path_of(target),
        module,
        inputs,
        thinned(case.reference or case.function)(*inputs),
        **contract,
    )


def add_exported():
    """With a symbolic batch, both platforms and a gradient, whose value is the second output."""
    inputs = [_matrices(seeded(name), 3, "complex128").real for name in "ab"]
    function = jax.jit(lambda a, b: jaxkernels.linalg.solve(a, b).sum())
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 3, 3"), np.float64)
    exported = jaxkernels.export.export(function, platforms=["cpu", "cuda"])(spec, spec)
    outputs = jax.value_and_grad(function)(*inputs)
    _write(EXPORTED, exported.serialize(vjp_order=1), inputs, outputs)


def main():
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")
    jax.config.update("jax_default_matmul_precision", "highest")
    for target in jaxkernels.targets():
        if not path_of(target).exists():
            add_saved_module(target)
    if not EXPORTED.exists():
        add_exported()


if __name__ == "__main__":
    main()
