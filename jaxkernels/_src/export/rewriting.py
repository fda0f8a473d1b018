"""Replacing each custom call that table.py lists with a function that calls our targets."""

import fnmatch
import inspect
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.interpreters import mlir
from jax.interpreters.mlir import ir
from jaxlib.mlir.dialects import func

from jaxkernels._src import overrides
from jaxkernels._src.core import modules
from jaxkernels._src.export.exporting import export
from jaxkernels._src.export.program import parse
from jaxkernels._src.export.table import FORMS, SETTINGS, Form


def forms_of(target: str) -> list[Form]:
    return [
        form
        for form in FORMS
        for pattern in form.targets.replace("?", "[sdcz]").split()
        if fnmatch.fnmatchcase(target, pattern)
    ]


def rewrite_calls(module: Any, platform: str) -> None:
    """For a static module."""
    functions: dict[str, str] = {}
    for target, op in modules.custom_calls(module):
        if forms := forms_of(target):
            try:
                _rewrite(module, op, _matching(forms, op), platform, functions)
            except (ValueError, TypeError, IndexError) as error:
                raise ValueError(f"cannot upgrade this call of {target}: {error}") from error


def _matching(forms: Sequence[Form], op: Any) -> Form:
    found = len(op.operands), len(modules.leaf_types([result.type for result in op.results]))
    known = [(len(form.operands.split()), len(form.results.split())) for form in forms]
    if found not in known:
        expected = " or ".join(map(str, known))
        raise ValueError(f"its numbers of operands and results are {found}, not {expected}")
    return forms[known.index(found)]


def _rewrite(module: Any, op: Any, form: Form, platform: str, functions: dict[str, str]) -> None:
    """Calls that are alike share one function, whose name is kept in `functions`."""
    operands = dict(zip(form.operands.split(), op.operands, strict=True))
    arrays = {name: x for name, x in operands.items() if name != "_" and name not in SETTINGS}
    result_types = modules.leaf_types([result.type for result in op.results])
    _check_layouts(op, form, result_types)
    settings = _settings(op, form, operands)
    key = repr((form, settings, [x.type for x in arrays.values()], result_types))
    if key not in functions:
        inputs = {name: modules.array_spec(x.type) for name, x in arrays.items()}
        outputs = [modules.array_spec(kind) for kind in result_types]
        replacement = parse(_lower(form, settings, inputs, outputs, platform))
        name = op.attributes["call_target_name"].value
        functions[key] = mlir.merge_mlir_modules(module, f"upgraded_{name}", replacement)
    with ir.InsertionPoint(op), op.location:
        call = func.CallOp(result_types, functions[key], list(arrays.values()))
        values = modules.pack([result.type for result in op.results], iter(call.results))
    modules.replace(op, values)


def _check_layouts(op: Any, form: Form, result_types: Sequence[Any]) -> None:
    """With other layouts than JAX's, the routine saw other matrices than the module's values."""
    sides = (
        ("operand", form.operands, [operand.type for operand in op.operands]),
        ("result", form.results, result_types),
    )
    ranks = [len(modules.array_spec(operand.type).shape) for operand in op.operands]
    for side, names, types in sides:
        stated = modules.attribute(op, f"{side}_layouts")
        for position, (name, kind) in enumerate(zip(names.split(), types, strict=True)):
            shape = modules.array_spec(kind).shape
            expected = list(reversed(range(len(shape))))
            layout = list(expected) if stated is None else np.array(stated[position]).tolist()
            if form.column_major and len(shape) == max(ranks) >= 2:
                expected[:2] = expected[1], expected[0]
            long_axes = [
                [axis for axis in order if shape[axis] > 1] for order in (layout, expected)
            ]
            if name != "_" and long_axes[0] != long_axes[1]:
                raise ValueError(f"its {side} {name} has the layout {layout}, not {expected}")


def _settings(op: Any, form: Form, operands: dict[str, Any]) -> dict[str, Any]:
    constants: dict[str, Any] = {}
    for name in filter(SETTINGS.__contains__, operands):
        if (value := modules.constant(operands[name])) is None:
            raise ValueError(f"its operand {name} is not a constant")
        constants[name] = value.tobytes() if name == "descriptor" else value.item()
    for entry in form.attributes.split():
        attribute, _, name = entry.partition("=")
        constants[name or attribute] = _attribute(op, attribute)

    settings: dict[str, Any] = {}
    for name, value in constants.items():
        meanings = SETTINGS[name]
        if meanings is None:
            settings[name] = value
            continue
        if value not in meanings and isinstance(value, int) and chr(value % 256).isalpha():
            value = chr(value % 256)
        if value not in meanings:
            raise ValueError(f"its {name} is {value!r}, which is none of {list(meanings)}")
        settings.update(meanings[value])
    return settings


def _attribute(op: Any, name: str) -> int:
    for holder in "mhlo.backend_config", "backend_config":
        config = modules.attribute(op, holder)
        if isinstance(config, ir.DictAttr) and name in config:
            if not isinstance(entry := config[name], ir.IntegerAttr | ir.BoolAttr):
                raise ValueError(f"its attribute {name} is not an integer")
            return int(entry.value)
    raise ValueError(f"it lacks the attribute {name}")


def _lower(
    form: Form,
    settings: dict[str, Any],
    inputs: dict[str, jax.ShapeDtypeStruct],
    outputs: Sequence[jax.ShapeDtypeStruct],
    platform: str,
) -> bytes:
    if "result_shape" in inspect.signature(form.rewrite).parameters:
        settings = settings | {"result_shape": outputs[0].shape}

    def replacement(*arrays: Array) -> list[Array]:
        named = form.rewrite(**dict(zip(inputs, arrays, strict=True)), **settings)
        results = []
        for name, spec in zip(form.results.split(), outputs, strict=True):
            x = named[name] if name in named else jnp.zeros(spec.shape, spec.dtype)
            if (x.shape, x.dtype) != (spec.shape, spec.dtype):
                raise ValueError(
                    f"its result {name} is {spec.dtype}{list(spec.shape)}, "
                    f"not {x.dtype}{list(x.shape)}"
                )
            results.append(x)
        return results

    # The module fixes every dtype, whatever the caller's settings. An FFT stays StableHLO's own.
    with jax.enable_x64(True), jax.numpy_rank_promotion("allow"), overrides.ACTIVE(frozenset()):
        exporter = export(jax.jit(replacement, keep_unused=True), platforms=[platform])
        return exporter(*inputs.values()).mlir_module_serialized
