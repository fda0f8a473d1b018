"""A module for each family, with a list OPERATIONS."""

import importlib
import pkgutil

from benchmarks.operation import Operation


def all_operations() -> list[Operation]:
    modules = (
        importlib.import_module(f"{__name__}.{m.name}") for m in pkgutil.iter_modules(__path__)
    )
    return [operation for module in modules for operation in module.OPERATIONS]
