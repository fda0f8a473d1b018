"""The derivatives of a product with its epilogue."""

import dataclasses
import functools
from typing import Any

import jax
from jax import Array
from jax.interpreters import ad

from jaxkernels._src.factory import derivatives
from jaxkernels._src.primitives.arithmetic import Compute, widened
from jaxkernels._src.primitives.epilogue import Activation, Epilogue, add, scaled
from jaxkernels._src.primitives.fused_product import (
    FUSED_MATMUL,
    Form,
    epilogue_of,
    fused_product,
    is_absent,
)


@derivatives.jvp(FUSED_MATMUL)
def _fused_matmul_jvp(primals: Any, tangents: Any, **params: Any) -> Any:
    a, b, *rest = primals
    form, epilogue = Form.of(params), epilogue_of(*rest, **params)
    da, db, dc, dbias, dalpha, dbeta = (
        None if i >= 2 and is_absent(primals[i]) else tangent for i, tangent in enumerate(tangents)
    )
    wide = widened(form.x_dtype)

    terms = [
        fused_product(x, y, form, Epilogue(epilogue.alpha))
        for x, y in ((da, b), (a, db))
        if x is not None and y is not None
    ]
    if dalpha is not None:
        # Unscaled, the product might overflow float16.
        compute = Compute.FLOAT32 if form.compute == Compute.FLOAT16 else form.compute
        unscaled = fused_product(a, b, dataclasses.replace(form, x_dtype=wide, compute=compute))
        terms.append(scaled(dalpha[..., None], unscaled))
    if dc is not None:
        terms.append(scaled(epilogue.beta, dc.astype(wide)))
    if dbeta is not None and epilogue.c is not None:
        terms.append(scaled(dbeta[..., None], epilogue.c.astype(wide)))
    if dbias is not None:
        terms.append(dbias[..., None, :])
    if not terms:
        return FUSED_MATMUL(*primals, **params), [None]

    (x,) = FUSED_MATMUL(*primals, **params | {"activation": Activation.NONE})
    x, dx = x.astype(wide), functools.reduce(add, (term.astype(wide) for term in terms))
    if epilogue.activation:
        x, dx = jax.jvp(epilogue.activation.apply, (x,), (derivatives.broadcast_like(dx, x),))
    return [x.astype(form.x_dtype)], [dx.astype(form.x_dtype)]


def _operand_cotangent(
    cotangent: Array, a: Any, b: Any, form: Form, alpha: Any, of_a: bool
) -> Array:
    """op(a) receives alpha cotangent op(b)^T, and op(b) receives alpha op(a)^T cotangent."""
    linear, known = (a.aval, b) if of_a else (b.aval, a)
    if linear.shape[:-2] != cotangent.shape[:-2] or cotangent.dtype != known.dtype:
        # XLA sums over the batch inside one product, without forming the terms.
        def stock(x: Array) -> Array:
            left, right = (x, known) if of_a else (known, x)
            return Epilogue(alpha)(form.stock(left, right, widened(form.x_dtype)), form.x_dtype)

        return jax.linear_transpose(stock, ad.instantiate_zeros(ad.Zero(linear)))(cotangent)[0]

    known = known.conj() if (form.conjugate_b if of_a else form.conjugate_a) else known
    if of_a and form.transpose_a:
        left, turn_left, right, turn_right = known, form.transpose_b, cotangent, True
    elif of_a:
        left, turn_left, right, turn_right = cotangent, False, known, not form.transpose_b
    elif form.transpose_b:
        left, turn_left, right, turn_right = cotangent, True, known, form.transpose_a
    else:
        left, turn_left, right, turn_right = known, not form.transpose_a, cotangent, False
    back = Form(form.x_dtype, form.compute, form.precision, turn_left, transpose_b=turn_right)
    x = derivatives.sum_to(fused_product(left, right, back, Epilogue(alpha)), linear)
    return x.conj() if (form.conjugate_a if of_a else form.conjugate_b) else x


def _fused_matmul_transpose(cotangents: Any, *operands: Any, **params: Any) -> list[Array | None]:
    (cotangent,), (a, b, c, bias, alpha, beta) = cotangents, operands
    of_a, of_b, of_c, of_bias, *of_scales = map(ad.is_undefined_primal, operands)
    if (of_a and of_b) or any(of_scales) or params["activation"]:
        raise TypeError("matmul is linear only without an activation, and in one of a and b")
    results: list[Array | None] = [None] * len(operands)
    if isinstance(cotangent, ad.Zero):
        return results
    nothing = cotangent[..., :0]
    epilogue = epilogue_of(nothing, nothing, alpha, beta, **params)
    if of_a or of_b:
        results[of_b] = _operand_cotangent(cotangent, a, b, Form.of(params), epilogue.alpha, of_a)
    if of_c:
        results[2] = derivatives.sum_to(scaled(epilogue.beta, cotangent), c.aval)
    if of_bias:
        results[3] = derivatives.sum_to(cotangent.sum(-2), bias.aval)
    return results


ad.primitive_transposes[FUSED_MATMUL.primitive] = _fused_matmul_transpose
