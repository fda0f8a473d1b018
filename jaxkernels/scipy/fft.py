"""Every name of `jax.scipy.fft`, with all of SciPy's cosine and sine transforms."""

# ruff: noqa: F401
import jax.scipy.fft as _twin

from jaxkernels._src.core.twins import complete as _complete
from jaxkernels._src.scipy.fft import dct, dctn, dst, dstn, idct, idctn, idst, idstn

__all__ = _complete(globals(), _twin)
