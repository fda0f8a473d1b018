"""The shapes of one call to a kernel."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

Dim = Any  # An int, or a symbolic dimension under export.


def is_one(dim: Dim) -> bool:
    return not jax.export.is_symbolic_dim(dim) and dim == 1


def is_static(*dims: Dim) -> bool:
    return not any(map(jax.export.is_symbolic_dim, dims))


@dataclasses.dataclass(frozen=True)
class Problem:
    dtype: np.dtype
    batch_shape: tuple[Dim, ...]
    sizes: Mapping[str, Dim]  # By the signature's letters.
    params: Mapping[str, Any]

    @property
    def batch(self) -> int | None:
        """The number of members, or None if it is symbolic."""
        return math.prod(self.batch_shape) if is_static(*self.batch_shape) else None
