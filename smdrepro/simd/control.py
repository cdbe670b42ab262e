"""Branches and loops whose course is not known until the kernel runs.

Arithmetic on symbols writes itself out, but Python's `if`, `for` and `while` cannot be overloaded.
So while a kernel is being written, a function marked `@inline` is stepped through here, statement
by statement. A condition that is known already, such as `record is None`, is decided on the spot,
and so costs the kernel nothing. One that is a symbol becomes a branch in the kernel.
"""

import ast
import functools
import inspect
import linecache
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, cast

from llvmlite import ir

from smdrepro.simd.memory import Pointer, stack_slot
from smdrepro.simd.packs import call_intrinsic, for_symbols
from smdrepro.simd.symbols import BOOL, WRITING, Symbol, common_type, convert
from smdrepro.simd.trees import map_trees


class _Range(NamedTuple):
    start: Any
    stop: Any
    step: Any


def symbolic_range(*limits: Any) -> Iterable[Any]:
    """`range`, for limits that may be symbols. Inside `@inline`, `range` is this."""
    if not any(isinstance(limit, Symbol) for limit in limits):
        return range(*limits)
    return _Range(*((0, *limits, 1) if len(limits) == 1 else (*limits, 1))[:3])


def _expectation(outcome: bool) -> Callable[[Any], Any]:
    return for_symbols(lambda x: Symbol(call_intrinsic("expect", x.llvm, BOOL(outcome))))(bool)


# Hints that let the usual path through a loop run straight on, with no jump taken.
usually, rarely = _expectation(True), _expectation(False)


class Cell:
    """A number or pack that an object keeps, and changes inside branches and loops."""

    def __init__(self, initial: Any) -> None:
        self._slot = None
        if WRITING.builder is not None:
            self._kind, self._is_pack = common_type(initial)
            self._slot = stack_slot(self._kind)
        self.value = initial

    @property
    def value(self) -> Any:
        if self._slot is None:
            return self._value
        return Symbol(WRITING.builder.load(self._slot), self._is_pack)

    @value.setter
    def value(self, new: Any) -> None:
        if self._slot is None:
            self._value = new
        else:
            WRITING.builder.store(convert(new, self._kind), self._slot)


class _Path(NamedTuple):
    """An unfinished block of instructions, and the variables as they stand at its end."""

    block: ir.Block
    variables: dict[str, Any]


def _arrive(phi: Symbol, value: Any) -> None:
    """Say what a merged variable holds when it is reached from the current block."""
    incoming = value.llvm if isinstance(value, Pointer) else convert(value, phi.llvm.type)
    phi.llvm.add_incoming(incoming, WRITING.builder.block)


def _merged(*values: Any) -> Any:
    """A variable that will hold any of these."""
    first = values[0]
    if isinstance(first, Pointer):
        return Pointer(WRITING.builder.phi(first.llvm.type), first.dtype)
    if isinstance(first, (Symbol, int, float)):
        kind, is_pack = common_type(*values)
        return Symbol(WRITING.builder.phi(kind), is_pack)
    return first


def _jump(target: ir.Block, merged: Any, variables: dict[str, Any]) -> None:
    def arrive(phi: Any, value: Any) -> None:
        if isinstance(phi, Symbol) and getattr(phi.llvm, "parent", None) is target:
            _arrive(phi, value)
        elif phi is not value:
            raise TypeError(f"only numbers can differ between branches, not {value!r}")

    map_trees(arrive, merged, {name: variables[name] for name in merged})
    WRITING.builder.branch(target)


def _join(paths: list[_Path]) -> dict[str, Any]:
    """Go on from where the paths meet, with the variables that all of them have."""
    builder = WRITING.builder
    if len(paths) == 1:
        builder.position_at_end(paths[0].block)
        return paths[0].variables
    names = [name for name in paths[0].variables if all(name in path.variables for path in paths)]
    block = builder.append_basic_block()
    builder.position_at_end(block)
    merged = map_trees(
        lambda *values: values[0] if all(x is values[0] for x in values) else _merged(*values),
        *({name: path.variables[name] for name in names} for path in paths),
    )
    for path in paths:
        builder.position_at_end(path.block)
        _jump(block, merged, path.variables)
    builder.position_at_end(block)
    return merged


def _leave_rolled(back_edge: ir.Instruction) -> None:
    """A pack is several vectors already. Unrolling would spill them, and take longer to compile."""
    module = WRITING.builder.module
    hints = [
        module.add_metadata([f"llvm.loop.{x}"]) for x in ("unroll.disable", "disable_nonforced")
    ]
    loop = ir.MDValue(module, hints, name=str(len(module.metadata)))
    loop.operands = (loop, *hints)  # LLVM knows a loop's description by its referring to itself.
    back_edge.set_metadata("llvm.loop", loop)


def _logic(is_and: bool, *operands: Callable[[], Any]) -> Any:
    """`and` or `or`. Unlike a known operand, a symbol does not spare the later ones."""
    result: Any = is_and
    for operand in operands:
        value = operand()
        if isinstance(value, Symbol):
            result = value if result is is_and else result & value if is_and else result | value
        elif bool(value) != is_and:
            return not is_and
    return result


class _SpellOutLogic(ast.NodeTransformer):
    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        no_arguments = ast.arguments([], [], None, [], [], None, [])
        operands = [ast.Lambda(no_arguments, value) for value in node.values]
        return self._call(node, "_logic", ast.Constant(isinstance(node.op, ast.And)), *operands)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return self._call(node, "_not", node.operand) if isinstance(node.op, ast.Not) else node

    def _call(self, node: ast.expr, name: str, *arguments: ast.expr) -> ast.AST:
        call = ast.Call(ast.Name(name, ast.Load()), list(arguments), [])
        return ast.fix_missing_locations(ast.copy_location(call, node))


_BUILTINS = {
    "range": symbolic_range,
    "_logic": _logic,
    "_not": lambda x: ~x if isinstance(x, Symbol) else not x,
}


@functools.cache
def _code(node: ast.AST, filename: str) -> Any:
    if isinstance(node, ast.expr):
        return compile(ast.Expression(node), filename, "eval")
    return compile(ast.Module([cast(ast.stmt, node)], []), filename, "exec")


@functools.cache
def _assigned_in(node: ast.AST) -> list[str]:
    names = (x for x in ast.walk(node) if isinstance(x, ast.Name))
    return sorted({name.id for name in names if isinstance(name.ctx, ast.Store)})


class _Call:
    """One call of an `@inline` function. Each method returns whether execution can go on."""

    def __init__(self, names: dict[str, Any], filename: str) -> None:
        self.names, self.filename = names, filename
        self.returns: list[_Path] = []
        self.breaks: list[tuple[ast.stmt, list[_Path]]] = []

    def evaluate(self, node: Any) -> Any:
        return eval(_code(node, self.filename), self.names)

    def here(self, node: ast.AST) -> _Path:
        variables = {name: self.names[name] for name in _assigned_in(node) if name in self.names}
        return _Path(WRITING.builder.block, variables)

    def go_on(self, node: ast.AST, paths: list[_Path]) -> bool:
        for name in _assigned_in(node):
            self.names.pop(name, None)
        if paths:
            self.names.update(_join(paths))
        return bool(paths)

    def run(self, statements: list[ast.stmt]) -> bool:
        return all(map(self.run_one, statements))

    def run_one(self, node: ast.stmt) -> bool:
        if isinstance(node, ast.If):
            return self.branch(node)
        if isinstance(node, (ast.For, ast.While)):
            self.breaks.append((node, []))
            self.loop(node)
            return self.go_on(node, self.breaks.pop()[1])
        if isinstance(node, ast.Return):
            result = node.value and self.evaluate(node.value)
            self.returns.append(_Path(WRITING.builder.block, {"result": result}))
        elif isinstance(node, ast.Break):
            loop, exits = self.breaks[-1]
            exits.append(self.here(loop))
        else:
            self.evaluate(node)
        return not isinstance(node, (ast.Return, ast.Break))

    def fork(self, node: ast.AST, condition: Symbol) -> list[_Path]:
        builder, variables = WRITING.builder, self.here(node).variables
        blocks = builder.append_basic_block(), builder.append_basic_block()
        builder.cbranch(convert(condition, BOOL), *blocks)
        return [_Path(block, variables) for block in blocks]

    def branch(self, node: ast.If) -> bool:
        condition = self.evaluate(node.test)
        if not isinstance(condition, Symbol):
            return self.run(node.body if condition else node.orelse)
        sides = zip(self.fork(node, condition), (node.body, node.orelse), strict=True)
        ends = [
            self.here(node) for path, body in sides if self.go_on(node, [path]) and self.run(body)
        ]
        return self.go_on(node, ends)

    def loop(self, node: ast.For | ast.While) -> None:
        builder, exits = WRITING.builder, self.breaks[-1][1]
        counter = None
        if isinstance(node, ast.For):
            items, counter = self.evaluate(node.iter), cast(ast.Name, node.target).id
            if not isinstance(items, _Range):  # Known already, so written out turn by turn.
                for self.names[counter] in items:
                    if not self.run(node.body):
                        return
                exits.append(self.here(node))
                return
            self.names[counter] = items.start
        entry, head = self.here(node), builder.append_basic_block()
        builder.position_at_end(head)
        carried = map_trees(_merged, entry.variables)
        builder.position_at_end(entry.block)
        _jump(head, carried, entry.variables)
        self.go_on(node, [_Path(head, carried)])
        condition = carried[counter] < items.stop if counter else self.evaluate(node.test)  # type: ignore[union-attr]
        if condition is not True:
            body, done = self.fork(node, condition)
            exits.append(done)
            builder.position_at_end(body.block)
        if self.run(node.body):
            if counter:
                self.names[counter] = carried[counter] + items.step
            _jump(head, carried, self.names)
            _leave_rolled(builder.block.terminator)


@functools.cache
def _definitions(source: str) -> dict[int, ast.FunctionDef]:
    """The decorated functions of a file, by their first lines."""
    nodes = (x for x in ast.walk(ast.parse(source)) if isinstance(x, ast.FunctionDef))
    return {node.decorator_list[0].lineno: node for node in nodes if node.decorator_list}


def inline[F: Callable[..., Any]](function: F) -> F:
    """Let `function` branch and loop on symbols, with `if`, `for`, `while`, `break` and `return`.

    A variable that a loop changes keeps the type that it had before, so start a sum as a pack.
    """
    code = function.__code__
    lines = linecache.getlines(code.co_filename, function.__globals__)  # Before it can be edited.

    @functools.cache
    def prepared() -> tuple[list[ast.stmt], inspect.Signature]:
        definition = _definitions("".join(lines))[code.co_firstlineno]
        return _SpellOutLogic().visit(definition).body, inspect.signature(function)

    @functools.wraps(function)
    def either(*arguments: Any, **keywords: Any) -> Any:
        if WRITING.builder is None:
            return function(*arguments, **keywords)
        body, signature = prepared()
        given = signature.bind(*arguments, **keywords)
        given.apply_defaults()
        names = function.__globals__ | _BUILTINS
        for local in code.co_varnames + code.co_cellvars:
            names.pop(local, None)
        cells = (cell.cell_contents for cell in function.__closure__ or ())
        names.update(zip(code.co_freevars, cells, strict=True), **given.arguments)
        call = _Call(names, code.co_filename)
        if call.run(body):
            call.returns.append(_Path(WRITING.builder.block, {"result": None}))
        return _join(call.returns)["result"]

    return cast(F, either)
