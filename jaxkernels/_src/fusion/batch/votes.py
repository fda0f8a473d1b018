"""Proves that a vote need only be taken among the lanes at hand.

A vote over the whole batch makes all groups wait for each other. That is needless if a member
whose own flag is false gets the same results whatever the outcome, as when `vmap` has turned a loop
into one on `any(active)` whose finished members are held by selects.

The proof evaluates a block on symbols. Equal *terms* stand for equal arrays within one member.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from jaxkernels._src.fusion.batch import operations
from jaxkernels._src.fusion.batch.terms import Detail, Term, writes_back
from jaxkernels._src.fusion.graph import simplify
from jaxkernels._src.fusion.graph.nodes import Block, Node, Value

_OPAQUE = frozenset(("while", "case", "vote", "lanes_vote", "give_up"))
_DEEPEST = 150  # Below this a value is just a symbol, which is always safe.


_TRUTH = {truth: Term("truth", detail=truth) for truth in (False, True)}
_Evaluate = Callable[[Value], Term]


def _keeps_entries(node: Node) -> bool:
    """Whether the result has the operand's entries in the same order."""
    if node.op in ("reshape", "optimization_barrier"):
        return True
    if node.op == "convert":
        return node.result.dtype == node.operands[0].dtype
    if node.op in ("broadcast_in_dim", "transpose", "reduce"):
        shape, wanted = node.operands[0].shape, node.result.shape
        if node.op == "reduce":
            return operations.is_vote(node) and node.operands[0].size == 1
        order = node.attributes.get("permutation") or node.attributes.get(
            "broadcast_dimensions", ()
        )
        extents = wanted if node.op == "transpose" else shape
        moved = [to for to, extent in zip(order, extents, strict=True) if extent > 1]
        return node.result.size == node.operands[0].size and moved == sorted(moved)
    return False


class _World:
    """Terms under a set of assumptions."""

    def __init__(self, terms: dict[Any, Term], inner: set[Value]) -> None:
        self._terms = terms
        self._inner = inner  # What may differ from one run of a block to the next.
        self._facts: dict[Term, Term] = {}

    def _term(self, op: str, args: tuple[Term, ...] = (), detail: Any = None) -> Term:
        term = self._terms.setdefault((op, args, detail), Term(op, args, detail))
        return self._facts.get(term, term)

    def symbol(self, key: Any) -> Term:
        return self._term("symbol", (), key)

    def assume(self, term: Term, truth: bool) -> None:
        if term.op == "truth":
            return
        self._facts[term] = _TRUTH[truth]
        if term.op == "not":
            self.assume(term.args[0], not truth)
        elif term.op in (("and", "all") if truth else ("or", "any")):
            for arg in term.args:
                self.assume(arg, truth)

    def _logical(self, op: str, args: tuple[Term, ...], shapes: Any) -> Term:
        if op == "not":
            (flag,) = args
            if flag.op in ("truth", "not"):
                return flag.args[0] if flag.args else _TRUTH[not flag.detail]
            return self._term(op, args)
        deciding = _TRUTH[op in ("or", "any")]
        rest = tuple(dict.fromkeys(arg for arg in args if arg.op != "truth"))
        if deciding in args or not rest:
            return deciding if deciding in args else args[0]
        if op in ("any", "all"):
            return self._term(op, rest, shapes)
        return rest[0] if len(rest) == 1 else self._term(op, tuple(sorted(rest, key=id)))

    def _apply(self, node: Node, index: int, evaluate: _Evaluate) -> Term:
        op, operands = node.op, node.operands
        if _keeps_entries(node):
            return evaluate(operands[index])
        if op == "select" and (flag := evaluate(operands[0])).op == "truth":
            return evaluate(operands[1 if flag.detail else 2])
        args = tuple(map(evaluate, operands))
        shapes = tuple(value.shape for value in (*operands, *node.results))
        if op in ("and", "or", "not") and node.result.dtype == bool:
            return self._logical(op, args, None)
        if operations.is_vote(node):
            return self._logical("any" if args[1] is _TRUTH[False] else "all", args[:1], shapes)
        if op in ("broadcast_in_dim", "transpose", "slice") and args[0].op in ("truth", "number"):
            return args[0]
        if op == "compare" and node["comparison_direction"] == "NE" and args[1] is _TRUTH[False]:
            return args[0]
        if op == "select" and args[1] is args[2]:
            return args[1]
        if writes_back(node, args):
            return args[0]
        if operations.is_elementwise(node):
            shapes = ()
        function = (operations.combiner(node) or node) if node.blocks else None
        detail = Detail(index, node.result.dtype, shapes, tuple(node.attributes.items()), function)
        return self._term(op, args, detail)

    def evaluator(self, given: dict[Value, Term]) -> _Evaluate:
        """For one run of a block, whose parameters are `given`."""
        known, run, depth = dict(given), object(), 0

        def evaluate(value: Value) -> Term:
            nonlocal depth
            if value not in known:
                node, number = value.node, value.known
                if number is not None:
                    term = self._term("number", (), (value.dtype, repr(number)))
                    known[value] = _TRUTH[bool(number)] if value.dtype == bool else term
                elif node is None:
                    known[value] = self.symbol(value)
                elif node.op in _OPAQUE or depth > _DEEPEST:
                    known[value] = self.symbol((value, run if value in self._inner else None))
                else:
                    depth += 1
                    known[value] = self._apply(node, node.results.index(value), evaluate)
                    depth -= 1
            return self._facts.get(known[value], known[value])

        return evaluate


def _worlds(node: Node) -> Callable[[], _World]:
    terms: dict[Any, Term] = {}
    inner = {value for each in node.walk() for value in each.results}
    return lambda: _World(terms, inner)


def _conjuncts(flag: Value) -> list[Value]:
    """Flags that must all hold for this one to."""
    found, seen = [flag], {flag}
    for value in found:
        node, following = value.node, []
        if node and node.op == "not" and (inner := node.operands[0].node) and inner.op == "not":
            following = inner.operands
        elif node and (node.op == "and" or _keeps_entries(node)):
            following = (
                node.operands if node.op == "and" else [node.operands[node.results.index(value)]]
            )
        found += [each for each in dict.fromkeys(following) if each not in seen]
        seen.update(following)
    return found


def _holds_finished(loop: Node, flag: Value, observed: Sequence[bool]) -> bool:
    """Whether a trip leaves a member's `flag` false, and its observed results as they were."""
    head, body = loop.blocks
    new_world = _worlds(loop)

    def flag_of(world: _World, state: Sequence[Term]) -> Term:
        return world.evaluator(dict(zip(head.parameters, state, strict=True)))(flag)

    def trip(truth: bool, copies: list[int]) -> tuple[_World, list[Term], Callable[[int], Term]]:
        world = new_world()
        state = [world.symbol((loop, index)) for index in range(len(loop.results))]
        world.assume(flag_of(world, state), truth)
        for index in copies:
            world.assume(state[index], truth)
        evaluate = world.evaluator(dict(zip(body.parameters, state, strict=True)))
        return world, list(map(evaluate, body.parameters)), lambda i: evaluate(body.operands[i])

    def following_flag(world: _World, following: Callable[[int], Term]) -> Term:
        return flag_of(world, list(map(following, range(len(loop.results)))))

    # Some loops also carry the flag. By induction, find the slots that always equal it.
    world = new_world()
    initial = list(map(world.evaluator({}), loop.operands))
    first = flag_of(world, initial)
    copies = [i for i, term in enumerate(initial) if term is first and loop.results[i].size == 1]
    while copies:
        kept = copies
        for truth in (False, True):
            world, _, following = trip(truth, copies)
            expected = following_flag(world, following)
            kept = [index for index in kept if following(index) is expected]
        if kept == copies:
            break
        copies = kept

    world, state, following = trip(False, copies)
    held = all(following(i) is state[i] for i in itertools.compress(range(len(state)), observed))
    return held and following_flag(world, following) is _TRUTH[False]


def _branch_vote(case: Node) -> tuple[Node, bool] | None:
    """The vote that picks one of two branches, and whether a yes picks the second."""
    node, second = case.operands[0].node, True
    while node and (node.op in ("convert", "not") or _keeps_entries(node)):
        if node.op == "not" and node.result.dtype != bool:
            return None
        second ^= node.op == "not"
        node = node.operands[0].node
    return (node, second) if node and node.op == "vote" and len(case.blocks) == 2 else None


def _is_indifferent(case: Node, vote: Node, second: bool) -> bool:
    """Whether a member that votes no may take either branch."""
    if any(node.op == "give_up" for node in case.blocks[second].nodes):
        return True
    world = _worlds(case)()
    world.assume(world.evaluator({})(vote.operands[0]), False)
    evaluate = world.evaluator({})
    pairs = zip(*(block.operands for block in case.blocks), strict=True)
    return all(evaluate(x) is evaluate(y) for x, y in pairs)


def _has_global_vote(node: Node, besides: Node | None = None) -> bool:
    return any(each.op == "vote" and each is not besides for each in node.walk())


def localize(body: Block) -> None:
    """Turns each `vote` that it can into `lanes_vote`."""
    users = simplify.users(body)

    def decides_only(vote: Node, end: Node | Block) -> bool:
        value = vote.result
        while len(users[value]) == 1 and isinstance(owner := users[value][0][0], Node):
            if owner is end or owner.blocks:
                break
            value = owner.result
        return [owner for owner, _ in users[value]] == [end]

    def visit(block: Block) -> None:
        for node in block.nodes:
            for inner in node.blocks:
                visit(inner)
            if node.op == "while":
                head = node.blocks[0]
                sources = (flag.node for flag in _conjuncts(head.operands[0]))
                vote = next((each for each in sources if each and each.op == "vote"), None)
                if vote not in head.nodes or _has_global_vote(node, vote):
                    continue
                observed = [bool(users[result]) for result in node.results]
                if decides_only(vote, head) and _holds_finished(node, vote.operands[0], observed):
                    vote.op, vote.attributes = "lanes_vote", {"ends_loop": True}
            elif node.op == "case" and (found := _branch_vote(node)):
                alone = decides_only(found[0], node) and not _has_global_vote(node)
                if alone and _is_indifferent(node, *found):
                    found[0].op = "lanes_vote"

    visit(body)
