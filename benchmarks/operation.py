"""What the benchmark needs to know about an operation."""

import dataclasses
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
from jax import Array

# Has the same attributes as the module jaxkernels.
STOCK = types.SimpleNamespace(
    linalg=jnp.linalg, scipy=jax.scipy, lax=jax.lax, fft=jnp.fft, matmul=jnp.matmul
)

# Returns standard normal numbers of a shape, in the dtype being timed.
Draw = Callable[[tuple[int, ...]], Array]

SIZE_CLASSES = {"n <= 4": 4, "5-16": 16, "17-64": 64, "65-128": 128}
LEAST_RATIO = 0.95


@dataclasses.dataclass(frozen=True)
class Family:
    """Operations that share targets: times faster than stock, for each size class."""

    name: str
    cpu: tuple[float, ...]
    gpu: tuple[float, ...]
    # Each class's name, and the largest last extent in it.
    classes: Mapping[str, int] = dataclasses.field(
        default_factory=lambda: SIZE_CLASSES, compare=False
    )
    # Stock JAX lacks these. The rival is a loop of SciPy calls, and for a GPU our own CPU kernels.
    beyond_jax: bool = False


@dataclasses.dataclass(frozen=True)
class StandIn:
    """A program of ours to time in place of one that stock JAX lacks, with its own targets."""

    apply: Callable[..., Any]
    family: Family


@dataclasses.dataclass(frozen=True)
class Operation:
    name: str
    family: Family
    # Takes a namespace (jaxkernels or STOCK) and the operands.
    apply: Callable[..., Any]
    # Takes a source of numbers and the first operand's shape. Runs under jit.
    operands: Callable[[Draw, tuple[int, ...]], Sequence[Array]]
    # Takes our results and the operands, as NumPy arrays in double precision, and returns a
    # relative backward error.
    error: Callable[..., float]
    # Each takes the library's module and the operands.
    numpy: Callable[..., Any] | None = None
    torch: Callable[..., Any] | None = None
    # Also takes matrices that are not square.
    rectangular: bool = False
    # A second operand holds right-hand sides, which may share one matrix.
    solves: bool = False
    # Above this order stock JAX loops over the batch on a GPU, and is timed on a few matrices.
    gpu_loops_above: int | None = None
    # The most matrices that stock JAX is given on a GPU, where more fail or take seconds.
    gpu_stock_batch: int = 2**22
    gpu_stand_in: StandIn | None = None
    # For batches of orders above 128 on a GPU: times faster than the faster of stock and PyTorch.
    gpu_blocked_target: float | None = None
    # Of the largest single matrix that is timed.
    largest_order: int = 2048
    # Replaces the usual problems. Takes the dtype asked for and whether this is a GPU, and gives
    # each cell's kind, shape and dtype.
    cells: Callable[[str, bool], Iterable[tuple[str, tuple[int, ...], str]]] | None = None
    # How many trailing axes make up one member of the batch.
    core_rank: int = 2
    # Takes a member's shape, and gives the multiple of eps in which its error is counted.
    error_unit: Callable[[tuple[int, ...]], float] = max
    # Takes a member's shape. Where it is given, TFLOP/s are reported.
    flops: Callable[[tuple[int, ...]], float] | None = None
    # The textbook flop count for a real matrix of order n, over n³. It sets the floor.
    flops_over_cube: float | None = None

    def family_on(self, gpu: bool) -> Family:
        return self.gpu_stand_in.family if gpu and self.gpu_stand_in else self.family


def structured_batch(entries: int, gpu: bool) -> int:
    """For members of this size, in the operations that have cells of their own."""
    return min(2**18, 2**23 // entries) if gpu else 2048


def relative(residual: np.ndarray, *factors: np.ndarray) -> float:
    """The largest norm of a member's residual, over the product of its factors' norms."""
    ratio = np.linalg.norm(residual, axis=(-2, -1))
    for factor in factors:
        ratio = ratio / np.linalg.norm(factor, axis=(-2, -1))
    return float(ratio.max())


def general(draw: Draw, shape: tuple[int, ...]) -> tuple[Array]:
    return (draw(shape),)


def positive_definite(draw: Draw, shape: tuple[int, ...]) -> tuple[Array]:
    a = draw(shape) / (32 * shape[-1]) ** 0.5
    return (a + a.mT.conj() + 4 * jnp.eye(shape[-1], dtype=a.dtype),)
