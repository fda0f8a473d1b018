"""Whether a long function is inlined, which runs faster, or called, which compiles faster."""

import functools
import weakref
from collections.abc import Callable

from jaxkernels._src.fusion.lanes.builder import Builder, Function
from jaxkernels._src.fusion.lanes.ir import Scalar

_BUDGET = 2500  # Operations for each kernel. LLVM takes about 0.1 ms over each.
_LIBRARY_SIZE = 50  # Of such a function, which the compiler inlines.
_spent: weakref.WeakKeyDictionary[Builder, int] = weakref.WeakKeyDictionary()


def inlined_at_first(function: Function) -> Function:
    """Inlines `function` until the kernel has used its budget, and calls it from then on."""

    @functools.wraps(function)
    def use(*args: Scalar) -> Scalar:
        builder = args[0].builder
        spent, size = _spent.get(builder, 0), builder.size
        if spent >= _BUDGET:
            return builder.call(function, *args)
        result = function(*args)
        _spent[builder] = spent + builder.size - size
        return result

    return use


def unless_in_library(name: str) -> Callable[[Function], Function]:
    """Prefers the machine's function of this name. Ours take subnormal numbers for zero."""

    def library(*args: Scalar) -> Scalar:
        return args[0].builder.library(name, *args)

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def use(*args: Scalar) -> Scalar:
            builder = args[0].builder
            if not builder.machine.has_library:
                return function(*args)
            _spent[builder] = _spent.get(builder, 0) + _LIBRARY_SIZE
            return library(*args) if _spent[builder] <= _BUDGET else builder.call(library, *args)

        return use

    return decorate


def never_inlined(function: Function) -> Function:
    @functools.wraps(function)
    def use(*args: Scalar) -> Scalar:
        return args[0].builder.call(function, *args)

    return use
