"""Lowers libcst expressions, by direct dispatch on the node's type."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal

import libcst as cst

from . import nodes as ir
from .cursor import Cursor

_KEYWORD_CONSTANTS = {"None": None, "True": True, "False": False}
_OPERATORS = {
    "Add": "+",
    "Subtract": "-",
    "Multiply": "*",
    "Divide": "/",
    "FloorDivide": "//",
    "Modulo": "%",
    "Power": "**",
    "BitOr": "|",
    "BitAnd": "&",
    "Equal": "==",
    "NotEqual": "!=",
    "LessThan": "<",
    "LessThanEqual": "<=",
    "GreaterThan": ">",
    "GreaterThanEqual": ">=",
    "Is": "is",
    "IsNot": "is not",
    "In": "in",
    "NotIn": "not in",
    "Not": "not",
    "Minus": "-",
    "Plus": "+",
    "BitInvert": "~",
}


def operator_of(node: cst.CSTNode) -> str:
    return _OPERATORS.get(type(node).__name__.removesuffix("Assign"), "?")


class ExpressionLowering:
    """Each libcst class `X` is lowered by the method `_X`."""

    def __init__(self, text: str, long_strings: list[tuple[int, int]]) -> None:
        self.cursor = Cursor(text)
        self.take = self.cursor.take
        self.names = ir.Names()
        self.long_strings = long_strings
        self._methods: dict[type, Callable[[Any], Any]] = {}

    def dispatch(self, node: cst.CSTNode) -> Any:
        kind = type(node)
        method = self._methods.get(kind)
        if method is None:
            method = self._methods[kind] = getattr(self, f"_{kind.__name__}")
        return method(node)

    def expr(self, node: cst.BaseExpression) -> ir.Expr:
        opened = [self.take("(") for _ in node.lpar] if node.lpar else None
        lowered: ir.Expr = self.dispatch(node)
        if opened is None:
            return lowered
        for _ in node.rpar:
            self.take(")")
        lowered.start, lowered.end = opened[0], self.cursor.at
        return lowered

    def optional(self, node: cst.BaseExpression | None) -> ir.Expr | None:
        return None if node is None else self.expr(node)

    def bind(self, target: ir.Expr) -> ir.Expr:
        if isinstance(target, ir.Name):
            self.names.bound.add(target.id)
        elif isinstance(target, ir.Display):
            for item in target.items:
                self.bind(item)
        elif isinstance(target, ir.Starred):
            self.bind(target.value)
        return target

    def parameters(self, node: cst.Parameters) -> list[ir.Parameter]:
        found = [self._parameter(p, "positional") for p in (*node.posonly_params, *node.params)]
        if isinstance(node.star_arg, cst.Param):
            found.append(self._parameter(node.star_arg, "*"))
        found += [self._parameter(p, "keyword") for p in node.kwonly_params]
        if node.star_kwarg is not None:
            found.append(self._parameter(node.star_kwarg, "**"))
        return found

    def _parameter(
        self, node: cst.Param, kind: Literal["positional", "keyword", "*", "**"]
    ) -> ir.Parameter:
        start = self.take(node.name.value)
        annotation = self.expr(node.annotation.annotation) if node.annotation else None
        default = self.optional(node.default)
        return ir.Parameter(start, self.cursor.at, node.name.value, kind, default, annotation)

    def arguments(self, args: Sequence[cst.Arg]) -> list[ir.Argument]:
        lowered = []
        for arg in args:
            keyword = arg.keyword.value if arg.keyword else None
            start = self.take(prefix) if (prefix := keyword or arg.star) else None
            value = self.expr(arg.value)
            start = value.start if start is None else start
            lowered.append(ir.Argument(start, value.end, value, keyword, arg.star))
        return lowered

    def _Name(self, node: cst.Name) -> ir.Expr:
        start = self.take(node.value)
        if node.value in _KEYWORD_CONSTANTS:
            return ir.Constant(start, self.cursor.at, _KEYWORD_CONSTANTS[node.value])
        return ir.Name(start, self.cursor.at, node.value)

    def _Ellipsis(self, node: cst.Ellipsis) -> ir.Expr:
        return ir.Constant(self.take("..."), self.cursor.at, ...)

    def _Integer(self, node: cst.Integer) -> ir.Expr:
        # Python refuses to convert very long literals.
        value = int(node.value, 0) if len(node.value) < 100 else float("inf")
        return ir.Constant(self.take(node.value), self.cursor.at, value)

    def _Float(self, node: cst.Float) -> ir.Expr:
        return ir.Constant(self.take(node.value), self.cursor.at, float(node.value))

    def _Imaginary(self, node: cst.Imaginary) -> ir.Expr:
        return ir.Constant(self.take(node.value), self.cursor.at, complex(node.value))

    def _SimpleString(self, node: cst.SimpleString) -> ir.Expr:
        start = self.take(node.value)
        self._note_string(start)
        return ir.Constant(start, self.cursor.at, _string_value(node))

    def _note_string(self, start: int) -> None:
        if self.cursor.text.find("\n", start, self.cursor.at) >= 0:
            self.long_strings.append((start, self.cursor.at))

    def _ConcatenatedString(self, node: cst.ConcatenatedString) -> ir.Expr:
        left, right = self.expr(node.left), self.expr(node.right)
        match left, right:
            case ir.Constant(value=str(first)), ir.Constant(value=str(second)):
                return ir.Constant(left.start, right.end, first + second)
        return ir.Format(left.start, right.end, [left, right])

    def _FormattedString(self, node: cst.FormattedString) -> ir.Expr:
        start = self.take(node.start)
        parts = self._string_parts(node.parts)
        self.cursor.at += len(node.end)
        self._note_string(start)
        return ir.Format(start, self.cursor.at, parts)

    _TemplatedString = _FormattedString

    def _string_parts(self, parts: Sequence[Any]) -> list[ir.Expr]:
        lowered: list[ir.Expr] = []
        for part in parts:
            if not hasattr(part, "expression"):
                start = self.cursor.at
                self.cursor.at += len(part.value)
                lowered.append(ir.Constant(start, self.cursor.at, part.value))
                continue
            self.take("{")
            lowered.append(self.expr(part.expression))
            if part.format_spec is not None:
                self.take(":")
                lowered += self._string_parts(part.format_spec)
            self.take("}")
        return lowered

    def _Attribute(self, node: cst.Attribute) -> ir.Expr:
        value = self.expr(node.value)
        self.take(node.attr.value)
        return ir.Attribute(value.start, self.cursor.at, value, node.attr.value)

    def _Subscript(self, node: cst.Subscript) -> ir.Expr:
        value = self.expr(node.value)
        opened = self.take("[")
        parts = [self.dispatch(element.slice) for element in node.slice]
        self.take("]")
        end = self.cursor.at
        index = parts[0] if len(parts) == 1 else ir.Display(opened, end, "tuple", parts)
        return ir.Subscript(value.start, end, value, index)

    def _Index(self, node: cst.Index) -> ir.Expr:
        return self.expr(node.value)

    def _Slice(self, node: cst.Slice) -> ir.Expr:
        start = self.cursor.peek()
        lower, upper, step = map(self.optional, (node.lower, node.upper, node.step))
        return ir.Slice(start, max(start, self.cursor.at), lower, upper, step)

    def _Call(self, node: cst.Call) -> ir.Expr:
        func = self.expr(node.func)
        self.take("(")
        args = self.arguments(node.args)
        close = self.take(")")
        return ir.Call(func.start, close + 1, func, args, close)

    def _StarredElement(self, node: cst.StarredElement) -> ir.Expr:
        start = self.take("*")
        value = self.expr(node.value)
        return ir.Starred(start, value.end, value)

    def _elements(self, elements: Sequence[cst.BaseElement]) -> list[ir.Expr]:
        return [self.expr(e if isinstance(e, cst.StarredElement) else e.value) for e in elements]

    def _Tuple(self, node: cst.Tuple) -> ir.Expr:
        items = self._elements(node.elements)
        if items and isinstance(node.elements[-1].comma, cst.Comma):
            self.take(",")
        return ir.Display(items[0].start if items else 0, self.cursor.at, "tuple", items)

    def _List(self, node: cst.List) -> ir.Expr:
        start, items = self.take("["), self._elements(node.elements)
        return ir.Display(start, self.take("]") + 1, "list", items)

    def _Set(self, node: cst.Set) -> ir.Expr:
        start, items = self.take("{"), self._elements(node.elements)
        return ir.Display(start, self.take("}") + 1, "set", items)

    def _Dict(self, node: cst.Dict) -> ir.Expr:
        start = self.take("{")
        keys, values = [], []
        for element in node.elements:
            keys.append(self.expr(element.key) if isinstance(element, cst.DictElement) else None)
            values.append(self.expr(element.value))
        return ir.DictDisplay(start, self.take("}") + 1, keys, values)

    def _BinaryOperation(self, node: cst.BinaryOperation) -> ir.Expr:
        left, right = self.expr(node.left), self.expr(node.right)
        return ir.Operation(left.start, right.end, operator_of(node.operator), [left, right])

    def _UnaryOperation(self, node: cst.UnaryOperation) -> ir.Expr:
        op = operator_of(node.operator)
        start, value = self.take(op), self.expr(node.expression)
        return ir.Operation(start, value.end, op, [value])

    def _Await(self, node: cst.Await) -> ir.Expr:
        start, value = self.take("await"), self.expr(node.expression)
        return ir.Operation(start, value.end, "await", [value])

    def _Comparison(self, node: cst.Comparison) -> ir.Expr:
        operands = [self.expr(node.left), *(self.expr(c.comparator) for c in node.comparisons)]
        op = operator_of(node.comparisons[0].operator) if len(operands) == 2 else "?"
        return ir.Operation(operands[0].start, operands[-1].end, op, operands)

    def _BooleanOperation(self, node: cst.BooleanOperation) -> ir.Expr:
        left, right = self.expr(node.left), self.expr(node.right)
        return ir.Boolean(left.start, right.end, isinstance(node.operator, cst.And), left, right)

    def _IfExp(self, node: cst.IfExp) -> ir.Expr:
        body, test, orelse = self.expr(node.body), self.expr(node.test), self.expr(node.orelse)
        return ir.Conditional(body.start, orelse.end, test, body, orelse)

    def _NamedExpr(self, node: cst.NamedExpr) -> ir.Expr:
        target, value = self.bind(self.expr(node.target)), self.expr(node.value)
        return ir.Walrus(target.start, value.end, target, value)

    def _Yield(self, node: cst.Yield) -> ir.Expr:
        start = self.take("yield")
        self.names.yields = True
        value = self.optional(node.value.item if isinstance(node.value, cst.From) else node.value)
        return ir.Yield(start, self.cursor.at, value, isinstance(node.value, cst.From))

    def _Lambda(self, node: cst.Lambda) -> ir.Expr:
        start = self.take("lambda")
        parameters = self.parameters(node.params)
        outer, self.names = self.names, ir.Names({p.name for p in parameters})
        body = self.expr(node.body)
        names, self.names = self.names, outer
        code = ir.Code(start, body.end, "<lambda>", ir.Signature(parameters), (body, names))
        return ir.Lambda(start, body.end, code)

    def _clauses(self, clause: cst.CompFor | None) -> list[ir.Clause]:
        clauses = []
        while clause is not None:
            target, iterable = self.expr(clause.target), self.expr(clause.iter)
            tests = [self.expr(condition.test) for condition in clause.ifs]
            clauses.append(ir.Clause(target.start, self.cursor.at, target, iterable, tests))
            clause = clause.inner_for_in
        return clauses

    def _GeneratorExp(self, node: cst.GeneratorExp) -> ir.Expr:
        element, clauses = self.expr(node.elt), self._clauses(node.for_in)
        return ir.Comprehension(element.start, self.cursor.at, "generator", None, element, clauses)

    def _ListComp(self, node: cst.ListComp) -> ir.Expr:
        start, element, clauses = self.take("["), self.expr(node.elt), self._clauses(node.for_in)
        return ir.Comprehension(start, self.take("]") + 1, "list", None, element, clauses)

    def _SetComp(self, node: cst.SetComp) -> ir.Expr:
        start, element, clauses = self.take("{"), self.expr(node.elt), self._clauses(node.for_in)
        return ir.Comprehension(start, self.take("}") + 1, "set", None, element, clauses)

    def _DictComp(self, node: cst.DictComp) -> ir.Expr:
        start, key, value = self.take("{"), self.expr(node.key), self.expr(node.value)
        clauses = self._clauses(node.for_in)
        return ir.Comprehension(start, self.take("}") + 1, "dict", key, value, clauses)

    def _StarredDictComp(self, node: Any) -> ir.Expr:
        start, value, clauses = self.take("{"), self.expr(node.value), self._clauses(node.for_in)
        return ir.Comprehension(start, self.take("}") + 1, "set", None, value, clauses)


def _string_value(node: cst.SimpleString) -> object:
    if "\\" not in node.value and "b" not in node.prefix:
        return node.raw_value
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.literal_eval(node.value)
        except (SyntaxError, ValueError):
            return node.raw_value
