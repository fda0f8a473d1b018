"""The twin of `jax.scipy.linalg`."""

from jaxkernels.scipy import linalg

__all__ = ["linalg"]
