"""The types in which `matmul` reads, accumulates and stores a product."""

import enum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.lax import DotAlgorithmPreset as Preset

_BF16, _F16, _F32, _F64 = (
    jnp.dtype(name) for name in ("bfloat16", "float16", "float32", "float64")
)
_C64, _C128, _INT8, _INT32 = (
    jnp.dtype(name) for name in ("complex64", "complex128", "int8", "int32")
)


class Compute(enum.IntEnum):
    """The attribute `compute` of jaxkernels_fused_matmul."""

    FLOAT16 = 0
    FLOAT32 = 1
    FLOAT64 = 2
    INT32 = 3
    FLOAT32_VIA_FLOAT16 = 4
    FLOAT32_VIA_BFLOAT16 = 5
    FLOAT32_VIA_TF32 = 6


_PRESETS = {
    Preset.F16_F16_F16: Compute.FLOAT16,
    Preset.F32_F32_F32: Compute.FLOAT32,
    Preset.F64_F64_F64: Compute.FLOAT64,
    Preset.F16_F16_F32: Compute.FLOAT32_VIA_FLOAT16,
    Preset.BF16_BF16_F32: Compute.FLOAT32_VIA_BFLOAT16,
    Preset.TF32_TF32_F32: Compute.FLOAT32_VIA_TF32,
}


class Arithmetic(NamedTuple):
    operands: np.dtype
    stored: np.dtype
    compute: Compute | None  # None if only XLA has this arithmetic.
    precision: (
        Any  # For XLA's product. With a `compute` it is a lax.Precision, which runs anywhere.
    )


def widened(dtype: np.dtype) -> np.dtype:
    """The dtype in which the epilogue of a result is computed."""
    return _F32 if jnp.issubdtype(dtype, jnp.floating) and dtype.itemsize < 4 else dtype


def kind(dtype: Any) -> int:
    """0 for integers and booleans, 1 for real numbers, 2 for complex ones."""
    return sum(jnp.issubdtype(dtype, wider) for wider in (jnp.inexact, jnp.complexfloating))


def _parse(precision: Any) -> lax.Precision | Preset | lax.DotAlgorithm:
    if precision is None or precision is Preset.DEFAULT or precision == "DEFAULT":
        return lax.Precision.DEFAULT
    if isinstance(precision, lax.Precision | Preset | lax.DotAlgorithm):
        return precision
    try:
        if isinstance(precision, str):
            return Preset[precision] if precision.isupper() else lax.Precision(precision)
        left, right = map(lax.Precision, precision)
        return max(left, right, key=lambda level: level.value)
    except (KeyError, TypeError, ValueError):
        raise ValueError(
            'matmul: precision must be None, "default", "high", "highest", a lax.Precision or a '
            f"pair of them, a lax.DotAlgorithmPreset or its name, or a lax.DotAlgorithm; got "
            f"{precision!r}"
        ) from None


def _presets_for(operands: np.dtype) -> list[Preset] | None:
    """The algorithms that such operands can take, or None if any."""
    if kind(operands) == 2:
        return [preset for preset, compute in _PRESETS.items() if compute != Compute.FLOAT16]
    return None if kind(operands) == 1 else []


def _by_level(operands: np.dtype, result: np.dtype, level: lax.Precision) -> Arithmetic:
    if operands == _INT8 and (kind(result) > 0 or result.itemsize <= 4):
        return Arithmetic(_INT8, _INT32, Compute.INT32, level)
    if operands in (_F16, _BF16) and widened(result) == _F32:
        return Arithmetic(operands, result if result == operands else _F32, Compute.FLOAT32, level)
    with jax.numpy_dtype_promotion("standard"):
        narrow = kind(operands) == 1 and operands.itemsize < 2
        common = operands if narrow else np.dtype(jnp.result_type(operands, result))
    if common in (_F64, _C128):
        return Arithmetic(common, common, Compute.FLOAT64, level)
    if common in (_F32, _C64):
        # As in XLA, anything less than the highest precision allows TF32.
        exact = level == lax.Precision.HIGHEST
        compute = Compute.FLOAT32 if exact else Compute.FLOAT32_VIA_TF32
        return Arithmetic(common, common, compute, level)
    return Arithmetic(common, widened(result), None, level)


def _by_preset(operands: np.dtype, result: np.dtype, compute: Compute) -> Arithmetic:
    if compute == Compute.FLOAT16:
        return Arithmetic(_F16, _F16, compute, lax.Precision.DEFAULT)
    if compute == Compute.FLOAT64:
        double = jax.dtypes.canonicalize_dtype(_C128 if kind(operands) == 2 else _F64)
        return _by_level(double, double, lax.Precision.HIGHEST)
    if operands in (_F16, _BF16):  # Their products are exact in float32, however it is reached.
        return _by_level(operands, result if result == operands else _F32, lax.Precision.DEFAULT)
    single = _C64 if kind(operands) == 2 else _F32
    level = lax.Precision.HIGHEST if compute == Compute.FLOAT32 else lax.Precision.HIGH
    return Arithmetic(single, single, compute, level)


def choose(operands: np.dtype, result: np.dtype, precision: Any) -> Arithmetic:
    """For a and b promoted to `operands`, and a result of their kind or a higher one."""
    chosen = _parse(jax.config.jax_default_matmul_precision if precision is None else precision)
    if isinstance(chosen, lax.Precision):
        return _by_level(operands, result, chosen)
    allowed = _presets_for(operands)
    if allowed is not None and chosen not in allowed:
        if precision is None:  # The default is meant for other products.
            return _by_level(operands, result, lax.Precision.HIGHEST)
        listed = "".join(f", {preset}" for preset in allowed)
        raise TypeError(
            f"matmul: precision {chosen} does not apply to {operands} operands, which take a "
            f"lax.Precision{listed}"
        )
    if isinstance(chosen, Preset) and chosen in _PRESETS:
        return _by_preset(operands, result, _PRESETS[chosen])
    return Arithmetic(operands, widened(result), None, chosen)
