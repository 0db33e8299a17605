"""Lowers libcst statements."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

import libcst as cst

from . import nodes as ir
from .expressions import ExpressionLowering, operator_of
from .outline import Definition
from .skeleton import LeftOut, Skeleton


class Lowering(ExpressionLowering):
    """Lowers the tree of a skeleton. `resume` is called for a function that it has postponed."""

    def __init__(
        self, text: str, skeleton: Skeleton, long_strings: list[tuple[int, int]], resume: ir.Resume
    ) -> None:
        super().__init__(text, long_strings)
        self._skeleton, self._resume = skeleton, resume
        self._fields: dict[str, str] = {}

    def module(self, node: cst.Module, changing: frozenset[str]) -> ir.Module:
        return ir.Module(self._block(node.body), self.names, changing, self.long_strings)

    def _block(self, lines: Sequence[cst.CSTNode], *, inline: bool = False) -> ir.Block:
        statements: list[ir.Stmt] = []
        for line in lines:
            if not isinstance(line, cst.SimpleStatementLine):
                statements.append(self._statement(line))
            elif run := self._skeleton.runs.get(self.cursor.peek()):
                statements += self._left_out(run, line)
            else:
                statements += [self._statement(small) for small in line.body]
        return ir.Block(statements, inline)

    def _statement(self, node: cst.CSTNode) -> ir.Stmt:
        start = self.cursor.peek()
        lowered: ir.Stmt = self.dispatch(node)
        lowered.start, lowered.end = start, self.cursor.at
        if isinstance(getattr(node, "semicolon", None), cst.Semicolon):
            self.take(";")
        return lowered

    def _suite(self, node: cst.BaseSuite) -> ir.Block:
        self.take(":")
        return self._block(node.body, inline=isinstance(node, cst.SimpleStatementSuite))

    def _else(self, node: cst.Else | cst.Finally | None) -> ir.Block | None:
        return None if node is None else self._suite(node.body)

    def _skip(self, node: cst.CSTNode) -> list[str]:
        """Pass over syntax that has no effect here, and return the names in it."""
        if isinstance(node, cst.BaseExpression):
            lowered = self.expr(node)
            return [lowered.id] if isinstance(lowered, ir.Name) else []
        return [name for child in node.children for name in self._skip(child)]

    def _Expr(self, node: cst.Expr) -> ir.Stmt:
        return ir.Evaluate(0, 0, self.expr(node.value))

    def _Assign(self, node: cst.Assign) -> ir.Stmt:
        targets = [self.bind(self.expr(each.target)) for each in node.targets]
        return ir.Assign(0, 0, targets, self.expr(node.value))

    def _AnnAssign(self, node: cst.AnnAssign) -> ir.Stmt:
        target = self.bind(self.expr(node.target))
        annotation = self.expr(node.annotation.annotation)
        if isinstance(target, ir.Name):
            self._fields[target.id] = self.cursor.text[annotation.start : annotation.end]
        if node.value is None:
            return ir.Pass(0, 0)
        return ir.Assign(0, 0, [target], self.expr(node.value))

    def _AugAssign(self, node: cst.AugAssign) -> ir.Stmt:
        target = self.bind(self.expr(node.target))
        return ir.AugAssign(0, 0, target, operator_of(node.operator), self.expr(node.value))

    def _Return(self, node: cst.Return) -> ir.Stmt:
        self.take("return")
        return ir.Jump(0, 0, "return", self.optional(node.value))

    def _Raise(self, node: cst.Raise) -> ir.Stmt:
        self.take("raise")
        error = self.optional(node.exc)
        if node.cause is not None:
            self.expr(node.cause.item)
        return ir.Jump(0, 0, "raise", error)

    def _Break(self, node: cst.Break) -> ir.Stmt:
        self.take("break")
        return ir.Jump(0, 0, "break", None)

    def _Continue(self, node: cst.Continue) -> ir.Stmt:
        self.take("continue")
        return ir.Jump(0, 0, "continue", None)

    def _Pass(self, node: cst.Pass) -> ir.Stmt:
        self.take("pass")
        return ir.Pass(0, 0)

    def _Assert(self, node: cst.Assert) -> ir.Stmt:
        return ir.Assert(0, 0, self.expr(node.test), self.optional(node.msg))

    def _Del(self, node: cst.Del) -> ir.Stmt:
        return ir.Delete(0, 0, self.expr(node.target))

    def _Global(self, node: cst.Global | cst.Nonlocal) -> ir.Stmt:
        declared = self.names.globals if isinstance(node, cst.Global) else self.names.nonlocals
        for item in node.names:
            self.take(item.name.value)
            declared.add(item.name.value)
        return ir.Pass(0, 0)

    _Nonlocal = _Global

    def _TypeAlias(self, node: cst.TypeAlias) -> ir.Stmt:
        self.take("type")
        self._skip(node)
        return ir.Pass(0, 0)

    def _dotted(self, node: cst.BaseExpression) -> str:
        if isinstance(node, cst.Attribute):
            return f"{self._dotted(node.value)}.{self._dotted(node.attr)}"
        assert isinstance(node, cst.Name)
        self.take(node.value)
        return node.value

    def _aliases(self, names: Sequence[cst.ImportAlias]) -> list[ir.Alias]:
        aliases = []
        for each in names:
            name = self._dotted(each.name)
            asname = self._dotted(each.asname.name) if each.asname else None
            self.names.bound.add(asname or name.partition(".")[0])
            aliases.append(ir.Alias(name, asname))
        return aliases

    def _Import(self, node: cst.Import) -> ir.Stmt:
        return ir.Import(0, 0, self._aliases(node.names))

    def _ImportFrom(self, node: cst.ImportFrom) -> ir.Stmt:
        module = self._dotted(node.module) if node.module else ""
        if isinstance(node.names, cst.ImportStar):
            self.take("*")
            return ir.ImportFrom(0, 0, module, len(node.relative), [])
        aliases = self._aliases(node.names)
        if node.rpar is not None:
            self.take(")")
        return ir.ImportFrom(0, 0, module, len(node.relative), aliases)

    _LazyImport, _LazyImportFrom = _Import, _ImportFrom

    def _If(self, node: cst.If) -> ir.Stmt:
        test, body = self.expr(node.test), self._suite(node.body)
        orelse: ir.Block | None
        if isinstance(node.orelse, cst.If):
            orelse = ir.Block([self._statement(node.orelse)], is_elif=True)
        else:
            orelse = self._else(node.orelse)
        return ir.If(0, 0, test, body, orelse)

    def _loop_body(self, node: cst.BaseSuite) -> tuple[ir.Block, frozenset[str]]:
        before, self.names.bound = self.names.bound, set()
        body = self._suite(node)
        rebinds = frozenset(self.names.bound)
        before |= rebinds
        self.names.bound = before
        return body, rebinds

    def _While(self, node: cst.While) -> ir.Stmt:
        test, (body, rebinds) = self.expr(node.test), self._loop_body(node.body)
        orelse = self._else(node.orelse)
        return ir.While(0, 0, test, body, orelse, rebinds)

    def _For(self, node: cst.For) -> ir.Stmt:
        target, iterable = self.bind(self.expr(node.target)), self.expr(node.iter)
        (body, rebinds), orelse = self._loop_body(node.body), self._else(node.orelse)
        return ir.For(0, 0, target, iterable, body, orelse, rebinds)

    def _With(self, node: cst.With) -> ir.Stmt:
        if isinstance(node.lpar, cst.LeftParen):
            self.take("(")
        items = []
        for item in node.items:
            manager = self.expr(item.item)
            target = self.bind(self.expr(item.asname.name)) if item.asname else None
            items.append(ir.WithItem(manager.start, self.cursor.at, manager, target))
        body = self._suite(node.body)
        return ir.With(0, 0, items, body)

    def _case(self, test: ir.Expr | None, captures: list[str], suite: cst.BaseSuite) -> ir.Case:
        self.names.bound.update(captures)
        start, body = self.cursor.at, self._suite(suite)
        return ir.Case(start, self.cursor.at, test, captures, body)

    def _Try(self, node: cst.Try | cst.TryStar) -> ir.Stmt:
        body = self._suite(node.body)
        handlers = [
            self._case(self.optional(h.type), self._skip(h.name) if h.name else [], h.body)
            for h in node.handlers
        ]
        orelse, final = self._else(node.orelse), self._else(node.finalbody)
        return ir.Try(0, 0, body, handlers, orelse, final)

    _TryStar = _Try

    def _Match(self, node: cst.Match) -> ir.Stmt:
        self.take("match")
        subject = self.expr(node.subject)
        cases = []
        for case in node.cases:
            self.take("case")
            value, captures = None, []
            match case.pattern:
                case cst.MatchValue(value=named) | cst.MatchClass(cls=named, patterns=[], kwds=[]):
                    value = self.expr(named)
                case pattern:
                    captures = self._captures(pattern)
            if self.optional(case.guard) is not None:
                value = None
            cases.append(self._case(value, captures, case.body))
            cases[-1].names_class = isinstance(case.pattern, cst.MatchClass)
        return ir.Match(0, 0, subject, cases)

    def _captures(self, pattern: cst.CSTNode) -> list[str]:
        captures = []
        for child in pattern.children:
            if isinstance(child, cst.BaseExpression):
                names = self._skip(child)
                if isinstance(pattern, cst.MatchAs | cst.MatchStar | cst.MatchMapping):
                    captures += names
            elif isinstance(child, cst.RightCurlyBrace):
                self.take("}")
            else:
                captures += self._captures(child)
        return captures

    def _header(self, node: cst.FunctionDef | cst.ClassDef, keyword: str) -> list[ir.Expr]:
        decorators = [self.expr(each.decorator) for each in node.decorators]
        self.take(keyword)
        self.take(node.name.value)
        self.names.bound.add(node.name.value)
        if node.type_parameters is not None:
            self._skip(node.type_parameters)
        return decorators

    def _FunctionDef(self, node: cst.FunctionDef) -> ir.Stmt:
        decorators, name = self._header(node, "def"), node.name.value
        start = self.cursor.at - len(name)
        signature = self._signature(node)
        if function := self._skeleton.without_body.get(start):
            return self._postponed(function, decorators, signature)
        body, names = self._contents(node, signature)
        code = ir.Code(start, start + len(name), name, signature, (body, names))
        return ir.FunctionDef(0, 0, decorators, code)

    def _signature(self, node: cst.FunctionDef) -> ir.Signature:
        parameters = self.parameters(node.params)
        self.take(")")
        return ir.Signature(
            parameters, self.expr(node.returns.annotation) if node.returns else None
        )

    def _contents(
        self, node: cst.FunctionDef, signature: ir.Signature
    ) -> tuple[ir.Block, ir.Names]:
        outer = self.names, self._fields
        self.names, self._fields = ir.Names({p.name for p in signature.parameters}), {}
        body, names = self._suite(node.body), self.names
        self.names, self._fields = outer
        names.bound -= names.globals | names.nonlocals
        return body, names

    def _left_out(self, run: list[LeftOut], line: cst.SimpleStatementLine) -> Iterator[ir.Stmt]:
        """The line is a list of all their decorators."""
        listed = cst.ensure_type(cst.ensure_type(line.body[0], cst.Expr).value, cst.List)
        elements = iter(listed.elements)
        for start, count, function in run:
            self.cursor.at = start
            decorators = [self.expr(each.value) for each in islice(elements, count)]
            self.names.bound.add(function.name)
            lowered = self._postponed(function, decorators, None)
            lowered.start, lowered.end = start, function.end
            yield lowered

    def _postponed(
        self, function: Definition, decorators: list[ir.Expr], signature: ir.Signature | None
    ) -> ir.FunctionDef:
        start, name = function.start, function.name
        code = ir.Code(start, start + len(name), name, signature, lambda: self._resume(lowered))
        lowered = ir.FunctionDef(0, 0, decorators, code)
        self.cursor.at = function.end
        return lowered

    def resume(
        self, lowered: ir.FunctionDef, function: Definition, node: cst.FunctionDef
    ) -> tuple[ir.Block, ir.Names]:
        """Lower the body of a function that was postponed, and its signature if that was too."""
        code = lowered.code
        self.cursor.at = code.end
        if code.signature is None:
            code.signature = self._signature(node)
        else:
            self.cursor.at = function.body - len(":")
        body, names = self._contents(node, code.signature)
        body.owner = lowered
        return body, names

    def _ClassDef(self, node: cst.ClassDef) -> ir.Stmt:
        decorators = self._header(node, "class")
        if isinstance(node.lpar, cst.LeftParen):
            self.take("(")
        bases = self.arguments([*node.bases, *node.keywords])
        outer = self.names, self._fields
        self.names, self._fields = ir.Names(), {}
        body, fields = self._suite(node.body), self._fields
        self.names, self._fields = outer
        return ir.ClassDef(
            0, 0, decorators, node.name.value, bases, body, [*fields], [*fields.values()]
        )
