"""The small language that the analysis runs. `start` and `end` are offsets into a file's code."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Literal, NamedTuple


@dataclass(slots=True, eq=False, repr=False)
class Node:
    start: int
    end: int


@dataclass(slots=True, eq=False, repr=False)
class Expr(Node):
    """An expression. Its span includes any parentheses around it."""


@dataclass(slots=True, eq=False, repr=False)
class Name(Expr):
    id: str


@dataclass(slots=True, eq=False, repr=False)
class Constant(Expr):
    value: object


@dataclass(slots=True, eq=False, repr=False)
class Attribute(Expr):
    value: Expr
    name: str


@dataclass(slots=True, eq=False, repr=False)
class Subscript(Expr):
    value: Expr
    index: Expr


@dataclass(slots=True, eq=False, repr=False)
class Slice(Expr):
    lower: Expr | None
    upper: Expr | None
    step: Expr | None


@dataclass(slots=True, eq=False, repr=False)
class Starred(Expr):
    value: Expr


@dataclass(slots=True, eq=False, repr=False)
class Argument(Node):
    value: Expr
    keyword: str | None
    stars: str


@dataclass(slots=True, eq=False, repr=False)
class Call(Expr):
    func: Expr
    args: list[Argument]
    close: int
    """The offset of the closing parenthesis."""


@dataclass(slots=True, eq=False, repr=False)
class Display(Expr):
    kind: Literal["tuple", "list", "set"]
    items: list[Expr]


@dataclass(slots=True, eq=False, repr=False)
class DictDisplay(Expr):
    keys: list[Expr | None]
    """None stands for `**`."""
    values: list[Expr]


@dataclass(slots=True, eq=False, repr=False)
class Operation(Expr):
    """An arithmetic, unary or comparison operator, or `await`."""

    op: str
    operands: list[Expr]


@dataclass(slots=True, eq=False, repr=False)
class Boolean(Expr):
    is_and: bool
    left: Expr
    right: Expr


@dataclass(slots=True, eq=False, repr=False)
class Conditional(Expr):
    test: Expr
    body: Expr
    orelse: Expr


@dataclass(slots=True, eq=False, repr=False)
class Format(Expr):
    """An f-string, or adjacent string literals of which one is."""

    parts: list[Expr]


@dataclass(slots=True, eq=False, repr=False)
class Walrus(Expr):
    target: Expr
    value: Expr


@dataclass(slots=True, eq=False, repr=False)
class Yield(Expr):
    value: Expr | None
    is_from: bool


@dataclass(slots=True, eq=False, repr=False)
class Clause(Node):
    target: Expr
    iterable: Expr
    tests: list[Expr]


@dataclass(slots=True, eq=False, repr=False)
class Comprehension(Expr):
    kind: Literal["list", "set", "dict", "generator"]
    key: Expr | None
    element: Expr
    clauses: list[Clause]


@dataclass(slots=True, eq=False, repr=False)
class Parameter(Node):
    name: str
    kind: Literal["positional", "keyword", "*", "**"]
    default: Expr | None
    annotation: Expr | None


@dataclass(slots=True, eq=False, repr=False)
class Names:
    """What the body of one function, class or module does with names."""

    bound: set[str] = field(default_factory=set)
    globals: set[str] = field(default_factory=set)
    nonlocals: set[str] = field(default_factory=set)
    yields: bool = False


class Signature(NamedTuple):
    parameters: list[Parameter]
    returns: Expr | None = None


@dataclass(slots=True, eq=False, repr=False)
class Code(Node):
    """A function or a lambda."""

    name: str
    signature: Signature | None
    """None until the body is parsed, which is allowed only if all its defaults are literals."""
    contents: tuple[Block | Expr, Names] | Callable[[], tuple[Block, Names]]
    """The body with its names, or what will parse them."""

    @property
    def parameters(self) -> list[Parameter]:
        return self.parsed_signature().parameters

    def parsed_signature(self) -> Signature:
        if self.signature is None:
            self._loaded()
        assert self.signature is not None
        return self.signature

    @property
    def body(self) -> Block | Expr:
        return self._loaded()[0]

    @property
    def names(self) -> Names:
        return self._loaded()[1]

    def _loaded(self) -> tuple[Block | Expr, Names]:
        if not isinstance(self.contents, tuple):
            self.contents = self.contents()
        return self.contents


@dataclass(slots=True, eq=False, repr=False)
class Lambda(Expr):
    code: Code


@dataclass(slots=True, eq=False, repr=False)
class Stmt(Node):
    block: Block = field(init=False)


@dataclass(slots=True, eq=False, repr=False)
class Block:
    statements: list[Stmt]
    inline: bool = False
    """Whether it stands on the line of its header, as in `if x: y`."""
    is_elif: bool = False
    owner: Stmt | None = None


@dataclass(slots=True, eq=False, repr=False)
class Evaluate(Stmt):
    value: Expr


@dataclass(slots=True, eq=False, repr=False)
class Assign(Stmt):
    targets: list[Expr]
    value: Expr


@dataclass(slots=True, eq=False, repr=False)
class AugAssign(Stmt):
    target: Expr
    op: str
    value: Expr


@dataclass(slots=True, eq=False, repr=False)
class Jump(Stmt):
    kind: Literal["return", "raise", "break", "continue"]
    value: Expr | None


@dataclass(slots=True, eq=False, repr=False)
class Assert(Stmt):
    test: Expr
    message: Expr | None


@dataclass(slots=True, eq=False, repr=False)
class Delete(Stmt):
    target: Expr


@dataclass(slots=True, eq=False, repr=False)
class Pass(Stmt):
    """Also declarations: `global`, `nonlocal`, bare annotations and type aliases."""


@dataclass(frozen=True, slots=True)
class Alias:
    name: str
    asname: str | None


@dataclass(slots=True, eq=False, repr=False)
class Import(Stmt):
    aliases: list[Alias]


@dataclass(slots=True, eq=False, repr=False)
class ImportFrom(Stmt):
    module: str
    level: int
    aliases: list[Alias]
    """Empty for `import *`."""


@dataclass(slots=True, eq=False, repr=False)
class If(Stmt):
    test: Expr
    body: Block
    orelse: Block | None


@dataclass(slots=True, eq=False, repr=False)
class While(Stmt):
    test: Expr
    body: Block
    orelse: Block | None
    rebinds: frozenset[str]


@dataclass(slots=True, eq=False, repr=False)
class For(Stmt):
    target: Expr
    iterable: Expr
    body: Block
    orelse: Block | None
    rebinds: frozenset[str]


@dataclass(slots=True, eq=False, repr=False)
class WithItem(Node):
    manager: Expr
    target: Expr | None


@dataclass(slots=True, eq=False, repr=False)
class With(Stmt):
    items: list[WithItem]
    body: Block


@dataclass(slots=True, eq=False, repr=False)
class Case(Node):
    """An `except` handler or a `case`."""

    test: Expr | None
    captures: list[str]
    body: Block


@dataclass(slots=True, eq=False, repr=False)
class Try(Stmt):
    body: Block
    handlers: list[Case]
    orelse: Block | None
    final: Block | None


@dataclass(slots=True, eq=False, repr=False)
class Match(Stmt):
    subject: Expr
    cases: list[Case]


@dataclass(slots=True, eq=False, repr=False)
class FunctionDef(Stmt):
    decorators: list[Expr]
    code: Code

    @property
    def returns(self) -> Expr | None:
        return self.code.parsed_signature().returns


@dataclass(slots=True, eq=False, repr=False)
class ClassDef(Stmt):
    decorators: list[Expr]
    name: str
    bases: list[Argument]
    body: Block
    fields: list[str]
    """The annotated names of the body, in order: the fields of a dataclass."""


@dataclass(eq=False, repr=False)
class Module:
    body: Block
    names: Names
    changing: frozenset[str]
    """Attributes set outside `__init__`, and names declared `global` or `nonlocal`."""
    strings_seen: list[tuple[int, int]]
    """The long strings of the part that has been parsed."""

    @cached_property
    def long_strings(self) -> list[tuple[int, int]]:
        """The spans of string literals that hold a line break."""
        for _ in walk(self.body):  # Walking parses every function.
            pass
        return sorted(self.strings_seen)


Resume = Callable[[FunctionDef], tuple[Block, Names]]
"""Parses the body of a function that was postponed."""

_TREE = (Node, Block)
_LAZY_BRANCHES: dict[type, tuple[str, ...]] = {
    Code: ("parameters", "body"),
    FunctionDef: ("decorators", "code", "returns"),
}


@cache
def _branches(kind: type[Node | Block]) -> tuple[str, ...]:
    """The fields that may hold nodes further down."""
    names = _LAZY_BRANCHES.get(kind, kind.__slots__)
    return tuple(name for name in names if name not in ("block", "owner", "start", "end"))


def children(node: Node | Block) -> Iterator[Node | Block]:
    kind: type = type(node)
    for name in _branches(kind):
        value = getattr(node, name)
        if isinstance(value, _TREE):
            yield value
        elif isinstance(value, list):
            yield from [each for each in value if isinstance(each, _TREE)]


def walk(node: Node | Block, *, into_functions: bool = True) -> Iterator[Node]:
    """Every node at or under this one, in no set order."""
    pending = [node]
    while pending:
        current = pending.pop()
        if isinstance(current, Node):
            yield current
        if isinstance(current, Code) and not into_functions:
            pending.extend(current.parameters)
        else:
            pending.extend(children(current))


def blocks_of(statement: Stmt) -> list[Block]:
    """The blocks that run as part of a statement. A function's body is not one."""
    parts = (child.body if isinstance(child, Case) else child for child in children(statement))
    return [part for part in parts if isinstance(part, Block)]


def header_end(statement: Stmt) -> int:
    """Where the statement ends, or the header of a compound one."""
    blocks = blocks_of(statement)
    heads = (child for child in children(statement) if not isinstance(child, Block | Case))
    return (
        max((head.end for head in heads), default=statement.start + 3) if blocks else statement.end
    )


def is_parenthesised(node: Expr, text: str) -> bool:
    """Whether the expression, whose text is given, has a pair of parentheses to itself."""
    inner = [child for child in children(node) if isinstance(child, Node)]
    return text[0] == "(" and text[-1] == ")" and all(node.start < each.start for each in inner)
