"""What a row of the table says about an operation."""

import dataclasses
import functools
import operator
import types
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import scipy.fft
import scipy.linalg

import jaxkernels
from support import seeded, to_numpy, wide
from support.contract import STOCK, like_stock

SCIPY = types.SimpleNamespace(scipy=scipy, linalg=np.linalg, fft=scipy.fft)


def given(*arguments, **options):
    """A `how` that passes these after the operands."""
    return lambda fn, *operands: fn(*operands, *arguments, **options)


@dataclasses.dataclass(eq=False)
class Row:
    """A call of a public function. It is held to the whole contract."""

    # The function's name under `jaxkernels`, then anything after a hyphen to tell rows apart.
    name: str
    # One from operands.py for each operand.
    makers: list[Callable]
    # Calls the function, which is its first argument, on the operands.
    how: Callable = operator.call
    # Takes the results, and returns what does not depend on free choices such as signs.
    unique: Callable = lambda results: results
    # STOCK or SCIPY, for the function of the same name there, or a function of one member's
    # operands in NumPy. Under `enable()`, a STOCK function must reach our kernels.
    reference: Callable | types.SimpleNamespace = dataclasses.field(default_factory=lambda: STOCK)
    # In place of `how`, for a call that needs more of the namespace, which is its first argument.
    apply: Callable | None = None
    order: int = 3
    takes_batches: bool = True  # Otherwise it is mapped over them.
    differentiable: bool = True
    promotes: bool = True  # It takes integers, and returns half precision for half precision.
    takes_empty_matrices: bool = True
    complex_results: bool = False  # Even where the NumPy reference's are real.
    plain_export_on: tuple[str, ...] = ("cpu", "gpu")  # Where JAX can export the stock route.
    stock_serves_gpu: bool = False
    stock_is_faster: bool = False  # At this order, so the tests must insist on our kernel.

    @property
    def function(self):
        return self.name.partition("-")[0]

    def make(self, batch_shape, dtype="float64", n=None):
        rng = seeded(self.name, batch_shape, dtype)
        n = self.order if n is None else n
        return tuple(make(rng, batch_shape, n, dtype) for make in self.makers)

    def batch_shape(self, first):
        return first.shape[: first.ndim - self.make(())[0].ndim]

    def call(self, namespace, *operands):
        """The results as the function returns them."""
        if not self.takes_batches and self.batch_shape(operands[0]):
            return jax.vmap(functools.partial(self.call, namespace))(*operands)
        if self.apply:
            return self.apply(namespace, *operands)
        return self.how(operator.attrgetter(self.function)(namespace), *operands)

    def raw(self, *operands):
        return self.call(jaxkernels, *operands)

    def comparable(self, results):
        results = self.unique(results)
        return results if self.reference is STOCK else jax.tree.leaves(results)

    def ours(self, *operands):
        return self.comparable(self.raw(*operands))

    def stock(self, *operands):
        return self.comparable(self.call(STOCK, *operands))

    def expected(self, *operands):
        """What `ours` should return, computed in double precision."""
        results = self.by_reference(*(x if x.dtype.kind == "i" else wide(x) for x in operands))
        narrower = {"float64": "float32", "complex128": "complex64"}
        if operands[0].dtype.name in narrower:
            return results
        return jax.tree.map(lambda x: x.astype(narrower.get(x.dtype.name, x.dtype)), results)

    def by_reference(self, *operands):
        """In the operands' precision, a member at a time, on the CPU."""
        batch = self.batch_shape(operands[0])
        member = self._stock_member if self.reference is STOCK else self._numpy_member
        with like_stock(), jax.default_device(jax.devices("cpu")[0]):
            results = [to_numpy(member(*(x[i] for x in operands))) for i in np.ndindex(batch)]
        return jax.tree.map(lambda *xs: np.stack(xs).reshape(batch + xs[0].shape), *results)

    @functools.cached_property
    def _stock_member(self):
        return jax.jit(self.stock)

    def _numpy_member(self, *operands):
        """With the dtypes that the contract gives the results."""
        precision = np.finfo(operands[0].dtype).dtype

        def typed(x):
            x = np.asarray(x)
            if not jnp.issubdtype(x.dtype, jnp.inexact):
                return x if x.dtype == bool else x.astype(np.int32)
            is_complex = self.complex_results or x.dtype.kind == "c"
            return x.astype(np.promote_types(precision, "complex64") if is_complex else precision)

        fn = functools.partial(self.call, SCIPY) if self.reference is SCIPY else self.reference
        return self.comparable(jax.tree.map(typed, fn(*operands)))


class Variant(Row):
    """A call that only rearranges what rows above it compute. It gets the quick checks alone."""
