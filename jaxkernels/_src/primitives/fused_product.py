"""A product with its epilogue, which lowers to the small kernels, to cuBLASLt or to XLA."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.interpreters import mlir

from jaxkernels._src.core import jax_compat, registry
from jaxkernels._src.core.matrices import apply_op
from jaxkernels._src.core.problem import Dim
from jaxkernels._src.core.signature import Signature
from jaxkernels._src.factory import custom_call
from jaxkernels._src.factory.kernel import Kernel
from jaxkernels._src.primitives import product as small
from jaxkernels._src.primitives.arithmetic import Compute, kind, widened
from jaxkernels._src.primitives.epilogue import (
    NO_EPILOGUE,
    Activation,
    Epilogue,
    Scale,
    is_constant,
)
from jaxkernels._src.routing import cublaslt

# The registry has this target only where CUDA and cuBLASLt were built, but the primitive is needed
# everywhere.
ENTRY = registry.Target(
    "jaxkernels_fused_matmul",
    "CUDA",
    ("float16", "bfloat16", "float32", "float64", "complex64", "complex128", "int8"),
    "shared a:(p,q), shared b:(r,s), shared c:any(u,v), shared bias:any(w), shared alpha:any(z), "
    "shared beta:any(z) -> x:any(m,n)",
    "transpose_a:bool, conjugate_a:bool, transpose_b:bool, conjugate_b:bool, compute:int64, "
    "activation:int64, alpha_real:float64, alpha_imag:float64, beta_real:float64, "
    "beta_imag:float64",
)
# What NVIDIA recommends for Hopper, the most of any architecture.
WORKSPACE_BYTES = 32 * 2**20
# cuBLASLt's fast kernels for integers run along rows of both operands, and need aligned sides.
_INTEGER_TILE = 16
_HALVES = {Compute.FLOAT32_VIA_FLOAT16: jnp.float16, Compute.FLOAT32_VIA_BFLOAT16: jnp.bfloat16}


@dataclasses.dataclass(frozen=True)
class Form:
    """How two operands are multiplied. Only a transposed one can be conjugated."""

    x_dtype: np.dtype
    compute: Compute | None
    precision: Any
    transpose_a: bool = False
    conjugate_a: bool = False
    transpose_b: bool = False
    conjugate_b: bool = False

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> "Form":
        return cls(*(params[field.name] for field in dataclasses.fields(cls)))

    @property
    def flags(self) -> dict[str, bool]:
        return {name: flag for name, flag in vars(self).items() if name.endswith(("_a", "_b"))}

    def stock(self, a: Array, b: Array, dtype: np.dtype) -> Array:
        a = apply_op(a, self.transpose_a, self.conjugate_a)
        b = apply_op(b, self.transpose_b, self.conjugate_b)
        if a.dtype == np.int8 and cublaslt.is_exact_in_float32(a.shape[-1]):
            a, b = a.astype(np.float32), b.astype(np.float32)
            return jnp.matmul(a, b, precision=lax.Precision.DEFAULT).astype(dtype)
        return jnp.matmul(a, b, precision=self.precision, preferred_element_type=dtype)


def fused_product(a: Array, b: Array, form: Form, epilogue: Epilogue = NO_EPILOGUE) -> Array:
    """epilogue(op(a) op(b)). c has the matrices' shape, and bias that of one of their rows."""
    alpha, beta, c, bias, activation = epilogue
    scale_dtype = form.x_dtype if form.compute == Compute.FLOAT16 else widened(form.x_dtype)
    # An operand without entries is absent. Either both scales are operands, or both attributes.
    scales, constants = [jnp.zeros(0, scale_dtype)] * 2, [0j, 0j]
    if isinstance(alpha, Array) or isinstance(beta, Array):
        scales = [jnp.atleast_2d(jnp.asarray(x, scale_dtype))[..., 0] for x in (alpha, beta)]
    else:
        constants = [complex(alpha), complex(beta)]
    return FUSED_MATMUL(
        a,
        b,
        jnp.zeros((0, 0), form.x_dtype) if c is None else c,
        jnp.zeros(0, form.x_dtype) if bias is None else bias[..., 0, :],
        *scales,
        **vars(form),
        activation=activation,
        alpha_real=constants[0].real,
        alpha_imag=constants[0].imag,
        beta_real=constants[1].real,
        beta_imag=constants[1].imag,
    )[0]


def is_absent(operand: Any) -> bool:
    return operand.shape[-1] == 0


def epilogue_of(c: Array, bias: Array, alpha: Array, beta: Array, **params: Any) -> Epilogue:
    """Undoes what `fused_product` makes of an epilogue."""

    def scale(name: str, operand: Array) -> Scale:
        if not is_absent(operand):
            return operand[..., None]
        real, imag = params[f"{name}_real"], params[f"{name}_imag"]
        return complex(real, imag) if imag else real

    return Epilogue(
        scale("alpha", alpha),
        scale("beta", beta),
        None if is_absent(c) else c,
        None if is_absent(bias) else bias[..., None, :],
        Activation(params["activation"]),
    )


def _by_small_kernel(a: Array, b: Array, *rest: Array, **params: Any) -> list[Array]:
    form, wide = Form.of(params), widened(a.dtype)
    x = small.product(a.astype(wide), b.astype(wide), **form.flags)
    return [epilogue_of(*rest, **params)(x, form.x_dtype)]


def _by_stock(a: Array, b: Array, *rest: Array, **params: Any) -> list[Array]:
    form = Form.of(params)
    return [epilogue_of(*rest, **params)(form.stock(a, b, widened(form.x_dtype)), form.x_dtype)]


def _by_stock_on_accelerator(a: Array, b: Array, *rest: Array, **params: Any) -> list[Array]:
    """XLA fuses an epilogue into its product only if they have one dtype."""
    form, epilogue = Form.of(params), epilogue_of(*rest, **params)
    if not is_constant(epilogue.alpha, 1):  # The product alone might overflow float16.
        return _by_stock(a, b, *rest, **params)
    return [epilogue(form.stock(a, b, form.x_dtype), form.x_dtype)]


def _by_rounded_operands(a: Array, b: Array, *rest: Array, **params: Any) -> list[Array]:
    """Left to round float32 to half precision itself, cuBLASLt is no faster than with TF32."""
    half = _HALVES[params["compute"]]
    params["compute"] = Compute.FLOAT32
    return FUSED_MATMUL(a.astype(half), b.astype(half), *rest, **params)


def _by_tiled_integers(a: Array, b: Array, *_: Array, **params: Any) -> list[Array]:
    def tiled(x: Array) -> Array:
        padding = [(0, -side % _INTEGER_TILE, 0) for side in x.shape[-2:]]
        return lax.pad(x, np.int8(0), [(0, 0, 0)] * (x.ndim - 2) + padding)

    form = Form.of(params)
    a, b = a.mT if form.transpose_a else a, b if form.transpose_b else b.mT
    by_rows = Form(form.x_dtype, form.compute, form.precision, transpose_b=True)
    return [fused_product(tiled(a), tiled(b), by_rows)[..., : a.shape[-2], : b.shape[-2]]]


def _is_tiled(a: Any, b: Any, form: Form) -> bool:
    sides = (*a.shape[-2:], *b.shape[-2:])
    by_rows = form.transpose_b and not form.transpose_a
    return by_rows and all(side % _INTEGER_TILE == 0 for side in sides)


def _sizes(
    sizes: Mapping[str, Dim], *, transpose_a: bool, transpose_b: bool, **_: Any
) -> dict[str, Dim]:
    m, k = (sizes[letter] for letter in ("qp" if transpose_a else "pq"))
    return {"m": m, "k": k, "n": sizes["r" if transpose_b else "s"]}


def _unless_matrices_are_sharded(*operands: Array, **params: Any) -> list[Array] | None:
    """On an Explicit mesh, a product of sharded matrices is JAX's to type and XLA's to split."""
    rank = operands[0].ndim - 2
    specs = (jax.typeof(x).sharding.spec.partitions[rank:] for x in operands)
    sharded = any(axis is not None for spec in specs for axis in spec)
    return _by_stock_on_accelerator(*operands, **params) if sharded else None


class FusedProduct(Kernel):
    shown_operands = slice(2)

    def _why_not_small(
        self, platform: str, avals: Sequence[Any], params: Mapping[str, Any]
    ) -> str | None:
        # XLA's product on a CPU widens half precision too.
        dtype = widened(avals[0].dtype) if platform == "cpu" else avals[0].dtype
        wide = [aval.update(dtype=dtype) for aval in avals[:2]]
        return small.MATMUL.why_stock(platform, wide, Form.of(params).flags)

    def why_stock(
        self, platform: str, avals: Sequence[Any], params: Mapping[str, Any]
    ) -> str | None:
        reason = self._why_not_small(platform, avals, params)
        if reason and platform == "cuda":
            return cublaslt.why_stock(self.target, self.problem(avals, params), avals)
        return reason

    def why_stock_in(self, ctx: Any, platform: str, params: Mapping[str, Any]) -> str | None:
        reason = super().why_stock_in(ctx, platform, params)
        if reason or jax_compat.partition_count(ctx) == 1:
            return reason
        lone = self.problem(ctx.avals_in, params).batch == 1
        if lone or self._why_not_small(platform, ctx.avals_in, params):
            return "XLA can split its own product along any axis, and ours only along the batch"
        return None

    def _lower(self, platform: str, ctx: Any, *operands: Any, **params: Any) -> Sequence[Any]:
        avals = ctx.avals_in
        problem = self.problem(avals, params)
        if self.why_stock_in(ctx, platform, params):
            route = _by_stock if platform == "cpu" else _by_stock_on_accelerator
        elif not self._why_not_small(platform, avals, params):
            route = _by_small_kernel
        elif problem.dtype == np.float32 and params["compute"] in _HALVES:
            route = _by_rounded_operands
        elif kind(problem.dtype) == 0 and not _is_tiled(avals[0], avals[1], Form.of(params)):
            route = _by_tiled_integers
        else:
            return custom_call.emit(
                ctx, self.target, self.signature, problem, operands, WORKSPACE_BYTES
            )
        return mlir.lower_fun(route)(ctx, *operands, **params)


FUSED_MATMUL = FusedProduct(
    ENTRY.name,
    fallback=_by_stock_on_accelerator,
    sizes=_sizes,
    rewrite=_unless_matrices_are_sharded,
    signature=Signature.parse(ENTRY.signature, ENTRY.attributes),
    dtypes=ENTRY.dtypes,
)
