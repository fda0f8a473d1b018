"""Importing this defines every kernel, and what each replaces under `enable()`."""

import importlib
import pkgutil

from jaxkernels._src import primitives

for _module in pkgutil.iter_modules(primitives.__path__, f"{primitives.__name__}."):
    importlib.import_module(_module.name)
