"""The custom calls of JAX, old and current, that `upgrade` rewrites."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from jaxkernels._src.export import fourier, lapack


class Form(NamedTuple):
    """One way of calling a routine.

    An operand that SETTINGS names is a constant, and so is each attribute. `x=y` reads the
    attribute x as the setting y. The other operands go to `rewrite` as arrays, by name. `_` is
    scratch, or a size that the buffers' shapes also give.
    """

    # `?` stands for s, d, c or z, and [sd] for either letter.
    targets: str
    operands: str
    attributes: str
    results: str
    rewrite: Callable[..., Mapping[str, Any]]
    column_major: bool = True


_ducc = functools.partial(fourier.static, byte_strides=False)
_pocket = functools.partial(fourier.static, byte_strides=True)

# fmt: off
FORMS = (
    # Untyped: every parameter is an operand.
    Form("blas_?trsm", "left lower trans unit _ _ _ alpha a b", "", "x", lapack.trsm),
    Form("lapack_?getrf", "_ _ _ a", "", "lu pivots info", lapack.getrf),
    Form("lapack_?potrf", "lower _ _ a", "", "factor info", lapack.potrf),
    Form("lapack_?geqrf", "_ _ _ _ a", "", "qr tau info _", lapack.geqrf),
    Form("lapack_[sd]orgqr lapack_[cz]ungqr", "_ _ _ _ _ a tau", "", "q info _", lapack.orgqr),
    Form("lapack_[sd]gesdd", "full vectors _ _ _ _ a", "", "_ s u vh info _ _", lapack.gesdd),
    Form("lapack_[cz]gesdd", "full vectors _ _ _ _ a", "", "_ s u vh info _ _ _", lapack.gesdd),
    Form("lapack_[sd]syevd", "lower _ _ a", "", "v w info _ _", lapack.syevd),
    Form("lapack_[cz]heevd", "lower _ _ a", "", "v w info _ _ _", lapack.syevd),
    Form("lapack_[sd]geev", "_ _ jobvl jobvr a", "", "_ _ _ wr wi vl vr info", lapack.geev),
    Form("lapack_[cz]geev", "_ _ jobvl jobvr a", "", "_ _ w vl vr info", lapack.geev),
    Form("lapack_[sd]gees", "_ _ job sort a", "", "t wr wi z sdim info", lapack.gees),
    Form("lapack_[cz]gees", "_ _ job sort a", "", "t _ w z sdim info", lapack.gees),
    Form("lapack_?gehrd", "_ low high _ _ _ a", "", "h tau info _", lapack.gehrd),
    Form("lapack_[sd]sytrd lapack_[cz]hetrd", "_ lower _ _ _ a", "", "reduced d e tau info _",
         lapack.sytrd),
    Form("pocketfft", "descriptor x", "", "y", _pocket, column_major=False),
    Form("ducc_fft", "descriptor x", "", "y", _ducc, column_major=False),
    Form("dynamic_ducc_fft", "descriptor x _ _ _ scale", "", "y", fourier.dynamic,
         column_major=False),
    # In HLO the result's shape stays among the operands.
    Form("dynamic_ducc_fft", "descriptor x _ _ _ scale _", "", "y", fourier.dynamic,
         column_major=False),
    # Typed.
    Form("lapack_?trsm_ffi", "a b", "side uplo trans_x diag", "x", lapack.trsm),
    Form("lapack_?trsm_ffi", "a b alpha", "side uplo trans_x diag", "x", lapack.trsm),
    Form("lapack_?getrf_ffi cusolver_getrf_ffi", "a", "", "lu pivots info", lapack.getrf),
    Form("lapack_?potrf_ffi", "a", "uplo", "factor info", lapack.potrf),
    Form("lapack_?geqrf_ffi", "a", "", "qr tau", lapack.geqrf),
    Form("lapack_[sd]orgqr_ffi lapack_[cz]ungqr_ffi", "a tau", "", "q", lapack.orgqr),
    Form("lapack_[sd]ormqr_ffi lapack_[cz]unmqr_ffi", "a tau b", "left transpose", "x",
         lapack.ormqr),
    Form("lapack_?gesdd_ffi", "a", "mode=svd_job", "_ s u vh info", lapack.gesdd),
    Form("lapack_[sd]syevd_ffi lapack_[cz]heevd_ffi", "a", "mode=job uplo", "v w info",
         lapack.syevd),
    Form("lapack_[sd]geev_ffi", "a", "compute_left=jobvl compute_right=jobvr", "wr wi vl vr info",
         lapack.geev),
    Form("lapack_[cz]geev_ffi", "a", "compute_left=jobvl compute_right=jobvr", "w vl vr info",
         lapack.geev),
    Form("lapack_[sd]gees_ffi", "a", "mode=job sort", "t z wr wi sdim info", lapack.gees),
    Form("lapack_[cz]gees_ffi", "a", "mode=job sort", "t z w sdim info", lapack.gees),
    Form("lapack_?gehrd_ffi", "a", "low high", "h tau info", lapack.gehrd),
    Form("lapack_[sd]sytrd_ffi lapack_[cz]hetrd_ffi", "a", "uplo", "reduced d e tau info",
         lapack.sytrd),
    Form("lapack_?gtsv_ffi", "dl d du b", "", "dl d du x info", lapack.gtsv),
    Form("lapack_?geqp3_ffi", "a fixed", "", "qr order tau", lapack.geqp3),
    Form("cu_lu_pivots_to_permutation", "pivots", "", "permutation", lapack.pivots_to_permutation,
         column_major=False),
)
# fmt: on


def _switch(parameter: str, off: str | int = 0, on: str | int = 1) -> dict[Any, dict[str, Any]]:
    return {off: {parameter: False}, on: {parameter: True}}


# For each constant, the keyword arguments that its values stand for, or None to pass it as it is.
# LAPACK's characters arrive as their codes.
SETTINGS: dict[str, Mapping[Any, Mapping[str, Any]] | None] = {
    "left": _switch("left"),
    "side": _switch("left", "R", "L"),
    "lower": _switch("lower"),
    "uplo": _switch("lower", "U", "L"),
    "trans": {code: {"op": op} for code, op in enumerate("NTC")},
    "trans_x": {op: {"op": op} for op in "NTC"},
    "transpose": _switch("adjoint"),
    "unit": _switch("unit_diagonal"),
    "diag": _switch("unit_diagonal", "N", "U"),
    "full": _switch("full"),
    "vectors": _switch("vectors"),
    "job": _switch("vectors", "N", "V"),
    "svd_job": {job: {"full": job == "A", "vectors": job != "N"} for job in "ASN"},
    "jobvl": _switch("left", "N", "V"),
    "jobvr": _switch("right", "N", "V"),
    "sort": {"N": {}},
    "low": None,
    "high": None,
    "descriptor": None,
}
