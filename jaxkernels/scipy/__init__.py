"""The twins of `jax.scipy.fft` and `jax.scipy.linalg`."""

from jaxkernels.scipy import fft, linalg

__all__ = ["fft", "linalg"]
