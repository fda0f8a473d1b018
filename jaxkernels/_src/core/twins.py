"""Completing one of our namespaces from its JAX twin."""

from types import ModuleType
from typing import Any


def complete(namespace: dict[str, Any], twin: ModuleType) -> list[str]:
    """Adds the twin's public names that `namespace` lacks, and returns all its public names.

    Looking them up here keeps us in step with whichever JAX is installed.
    """
    for name, value in vars(twin).items():
        if not name.startswith("_"):
            namespace.setdefault(name, value)
    return sorted(name for name in namespace if not name.startswith("_"))
