"""Modules of format 1 were given workspace for GPUs with 80 KiB of shared memory, and must run on
those with 64. That takes JAXKERNELS_CUDA_SHARED_KIB=64, or such a GPU."""

import pytest
import residuals

from jaxkernels._src import routing

pytestmark = [pytest.mark.kernel, pytest.mark.usefixtures("cuda_kernels")]


def first_workspace(target, problem):
    """What those modules have. It must never change."""
    m, n, k, p, q = (problem.sizes.get(letter, 0) for letter in "mnkpq")
    short, name = min(m, n), target.removeprefix("jaxkernels_")
    slots = {
        "geqrf": (m, n),
        "orgqr": (m, n),
        "ormqr": (m, k + min(max(8192 // max(m, 1), 1), 64)),
        "qr": (m, max(n, p)),
        "syevd": (n, n),
        "gesdd": (max(m, n) + (short if p or q else 0), max(short, p, q)),
    }
    if name in slots:
        entries, shared = slots[name][0] * (slots[name][1] | 1) + 1, 48
    elif name in ("gehrd", "gees", "geev"):
        entries, shared = (2 if p or q else 1) * n * (n | 1) + 3 * n + 2, 80
    elif name == "expm":
        entries, shared = 6 * n * (n + 2) + 2 * n, 80
    elif name in ("potrf", "getrf", "gesv", "inv", "det", "slogdet") and max(m, n) > 64:
        entries, shared = (m or n) * 129, 80
    else:
        return 0
    size = entries * problem.dtype.itemsize
    return (size + 256) * min(problem.batch, 132) if size > shared * 1024 else 0


@pytest.mark.parametrize(
    ("family", "batch", "n", "dtype"),
    [
        (residuals.cholesky, 2, 128, "float32"),
        (residuals.cholesky, 35, 64, "complex128"),
        (residuals.cholesky, 1, 90, "float64"),
        (residuals.lu, 2, 120, "float32"),
        (residuals.lu, 1, 79, "complex64"),
        (residuals.triangular_solve, 2, 128, "float32"),
        (residuals.qr, 1, 90, "float64"),
        (residuals.reflectors, 1, 60, "complex128"),
        (residuals.eigh, 1, 77, "float64"),
        (residuals.svd, 1, 54, "float64"),
        (residuals.schur, 1, 48, "complex128"),
        (residuals.schur, 1, 80, "float64"),
        (residuals.eig, 1, 52, "complex128"),
        (residuals.expm, 2, 40, "float64"),
        (residuals.expm, 1, 43, "float64"),
    ],
)
def test_they_still_run(family, batch, n, dtype, monkeypatch):
    monkeypatch.setattr(routing, "cuda_workspace", first_workspace)
    residuals.check(family, batch, n, dtype)
