"""The twin of `jax.lax.linalg`."""

from jaxkernels.lax import linalg

__all__ = ["linalg"]
