"""Whether a long function is inlined, which runs faster, or called, which compiles faster."""

import functools
import weakref

from jaxkernels._src.fusion.lanes.builder import Builder, Function
from jaxkernels._src.fusion.lanes.ir import Scalar

_BUDGET = 2500  # Operations for each kernel. LLVM takes about 0.1 ms over each.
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


def never_inlined(function: Function) -> Function:
    @functools.wraps(function)
    def use(*args: Scalar) -> Scalar:
        return args[0].builder.call(function, *args)

    return use
