"""Checks that scheduled procedures are legal, so that a faulty pass is caught before it runs."""

from collections.abc import Sequence

from jaxkernels._src.fusion.lanes import ir
from jaxkernels._src.fusion.lanes.ir import BOOL, Array, Block, Scalar


class InvalidProcedureError(Exception):
    pass


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise InvalidProcedureError(message)


def _flows(values: Sequence[Scalar], targets: Sequence[Scalar]) -> None:
    for value, target in zip(values, targets, strict=True):
        _require(value.dtype == target.dtype, f"{value.dtype} flows into {target.dtype}")
        _require(target.varying or not value.varying, "a varying value flows into a uniform one")


def _is_uniform_flag(x: Scalar) -> None:
    _require(x.dtype == BOOL and not x.varying, "control flow depends on a varying value")


def _access(array: Array, index: Scalar, offset: int, defined: set[Scalar | Array]) -> None:
    _require(array in defined or not array.is_local, "an array is used outside its life")
    _require(index.dtype.kind == "i", f"an index is {index.dtype}")
    _require(index.op != "const" or 0 <= offset < array.size, "an index is out of bounds")


def _scalar(x: Scalar, defined: set[Scalar | Array]) -> None:
    dtypes = {arg.dtype for arg in x.args}
    if x.op in ir.ARITHMETIC:
        count, kinds = ir.ARITHMETIC[x.op]
        legal = len(x.args) == count and dtypes == {x.dtype} and x.dtype.kind in kinds
        _require(legal, f"{x.op} of {dtypes}")
    elif x.op in ir.COMPARISONS:
        _require(len(dtypes) == 1, f"{x.op} of {dtypes}")
    elif x.op == "select":
        _require([arg.dtype for arg in x.args] == [BOOL, x.dtype, x.dtype], f"select of {dtypes}")
    elif x.op == "pack":
        _require(dtypes == {x.dtype} and not any(arg.varying for arg in x.args), "a bad pack")
    elif x.op == "load":
        _access(x.detail[0], x.args[0], x.detail[1], defined)


def _needs_whole_team(item: ir.Statement | Scalar) -> bool:
    if isinstance(item, Scalar):
        return item.op == "of_rank"
    return item.shared if isinstance(item, ir.Loop) else not isinstance(item, ir.Store)


def _statement(item: ir.Statement, defined: set[Scalar | Array]) -> None:
    if isinstance(item, ir.Declare):
        defined.add(item.array)
    elif isinstance(item, ir.Store):
        _access(item.array, item.index, item.offset, defined)
        _require(item.value.dtype == item.array.dtype, "a store changes the type")
        varies = any(x.varying for x in item.operands())
        _require(item.array.varying or not varies, "a varying store to a uniform array")
    elif isinstance(item, ir.Loop):
        _block(item.body, _block(item.head, defined | set(item.carried)))
        _is_uniform_flag(item.head.yields[0])
        if item.shared:
            _require(not any(map(_needs_whole_team, item.body.walk())), "a team is divided")
        _flows(item.initial, item.carried)
        _flows(item.body.yields, item.carried)
        defined.update(item.results)
    elif isinstance(item, ir.Branch):
        _is_uniform_flag(item.condition)
        for block in item.blocks():
            _block(block, set(defined))
            _flows(block.yields, item.results)
        defined.update(item.results)
    elif isinstance(item, ir.Vote):
        _is_uniform_flag(item.flag)
        defined.add(item.result)
    else:
        _require(defined.issuperset((*item.reads(), *item.writes())), "an array is not local")


def _block(block: Block, defined: set[Scalar | Array]) -> set[Scalar | Array]:
    def available(values: Sequence[Scalar]) -> None:
        for value in values:
            _require(
                value.op == "const" or value in defined, f"{value.op} is used before it is set"
            )

    for item in block.items:
        if isinstance(item, Scalar):
            available(item.args)
            _scalar(item, defined)
            defined.add(item)
        else:
            available(item.operands())
            _statement(item, defined)
    available(block.yields)
    return defined


def check(procedures: Sequence[ir.Procedure]) -> None:
    for procedure in procedures:
        _block(procedure.body, set(procedure.parameters))
