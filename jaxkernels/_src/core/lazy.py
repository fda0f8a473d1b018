"""Importing a package's modules at their first use.

A package that `import jaxkernels` leaves out must not import its own modules. Python locks a module
before its package, so that would deadlock with a thread that is importing one of them.
"""

import importlib
from collections.abc import Collection
from types import ModuleType


def submodule(package: str, names: Collection[str], name: str) -> ModuleType:
    """For the `__getattr__` of a package that offers these `names`."""
    if name not in names:
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    return importlib.import_module(f"{package}.{name}")
