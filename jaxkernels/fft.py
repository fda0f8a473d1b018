"""Every name of `jax.numpy.fft`."""

# ruff: noqa: F401
import jax.numpy.fft as _twin

from jaxkernels._src.core.twins import complete as _complete
from jaxkernels._src.numpy.fft import (
    fft,
    fft2,
    fftn,
    hfft,
    ifft,
    ifft2,
    ifftn,
    ihfft,
    irfft,
    irfft2,
    irfftn,
    rfft,
    rfft2,
    rfftn,
)

__all__ = _complete(globals(), _twin)
