"""The small language that the analysis runs. `start` and `end` are offsets into a file's code."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal, NamedTuple

from msgspec import Struct, field

_UNSET: Any = None


class _Part(Struct, eq=False):
    """A Struct is far quicker than a dataclass to define and to make, which every start feels."""

    __repr__ = object.__repr__


class Node(_Part):
    start: int
    end: int


class Expr(Node):
    """An expression. Its span includes any parentheses around it."""


class Name(Expr):
    id: str


class Constant(Expr):
    value: object


class Attribute(Expr):
    value: Expr
    name: str


class Subscript(Expr):
    value: Expr
    index: Expr


class Slice(Expr):
    lower: Expr | None
    upper: Expr | None
    step: Expr | None


class Starred(Expr):
    value: Expr


class Argument(Node):
    value: Expr
    keyword: str | None
    stars: str


class Call(Expr):
    func: Expr
    args: list[Argument]
    close: int
    """The offset of the closing parenthesis."""


class Display(Expr):
    kind: Literal["tuple", "list", "set"]
    items: list[Expr]


class DictDisplay(Expr):
    keys: list[Expr | None]
    """None stands for `**`."""
    values: list[Expr]


class Operation(Expr):
    """An arithmetic, unary or comparison operator, or `await`."""

    op: str
    operands: list[Expr]


class Boolean(Expr):
    is_and: bool
    left: Expr
    right: Expr


class Conditional(Expr):
    test: Expr
    body: Expr
    orelse: Expr


class Format(Expr):
    """An f-string, or adjacent string literals of which one is."""

    parts: list[Expr]


class Walrus(Expr):
    target: Expr
    value: Expr


class Yield(Expr):
    value: Expr | None
    is_from: bool


class Clause(Node):
    target: Expr
    iterable: Expr
    tests: list[Expr]


class Comprehension(Expr):
    kind: Literal["list", "set", "dict", "generator"]
    key: Expr | None
    element: Expr
    clauses: list[Clause]


class Parameter(Node):
    name: str
    kind: Literal["positional", "keyword", "*", "**"]
    default: Expr | None
    annotation: Expr | None


class Names(_Part):
    """What the body of one function, class or module does with names."""

    bound: set[str] = field(default_factory=set)
    globals: set[str] = field(default_factory=set)
    nonlocals: set[str] = field(default_factory=set)
    yields: bool = False


class Signature(NamedTuple):
    parameters: list[Parameter]
    returns: Expr | None = None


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


class Lambda(Expr):
    code: Code


class Stmt(Node, kw_only=True):
    block: Block = _UNSET
    """Set by the block that it is put in."""


class Compound(Stmt):
    """A statement that has blocks."""

    def __post_init__(self) -> None:
        for block in blocks_of(self):
            block.owner = self


class Block(_Part):
    statements: list[Stmt]
    inline: bool = False
    """Whether it stands on the line of its header, as in `if x: y`."""
    is_elif: bool = False
    owner: Stmt | None = None

    def __post_init__(self) -> None:
        for statement in self.statements:
            statement.block = self


class Evaluate(Stmt):
    value: Expr


class Assign(Stmt):
    targets: list[Expr]
    value: Expr


class AugAssign(Stmt):
    target: Expr
    op: str
    value: Expr


class Jump(Stmt):
    kind: Literal["return", "raise", "break", "continue"]
    value: Expr | None


class Assert(Stmt):
    test: Expr
    message: Expr | None


class Delete(Stmt):
    target: Expr


class Pass(Stmt):
    """Also declarations: `global`, `nonlocal`, bare annotations and type aliases."""


class Alias(Struct, frozen=True):
    name: str
    asname: str | None


class Import(Stmt):
    aliases: list[Alias]


class ImportFrom(Stmt):
    module: str
    level: int
    aliases: list[Alias]
    """Empty for `import *`."""


class If(Compound):
    test: Expr
    body: Block
    orelse: Block | None


class While(Compound):
    test: Expr
    body: Block
    orelse: Block | None
    rebinds: frozenset[str]


class For(Compound):
    target: Expr
    iterable: Expr
    body: Block
    orelse: Block | None
    rebinds: frozenset[str]


class WithItem(Node):
    manager: Expr
    target: Expr | None


class With(Compound):
    items: list[WithItem]
    body: Block


class Case(Node):
    """An `except` handler or a `case`."""

    test: Expr | None
    captures: list[str]
    body: Block
    names_class: bool = False
    """Whether the test is the class of a pattern such as `case Tensor():`."""


class Try(Compound):
    body: Block
    handlers: list[Case]
    orelse: Block | None
    final: Block | None


class Match(Compound):
    subject: Expr
    cases: list[Case]


class FunctionDef(Stmt):
    decorators: list[Expr]
    code: Code

    def __post_init__(self) -> None:
        if isinstance(self.code.contents, tuple) and isinstance(self.code.body, Block):
            self.code.body.owner = self

    @property
    def returns(self) -> Expr | None:
        return self.code.parsed_signature().returns


class ClassDef(Compound):
    decorators: list[Expr]
    name: str
    bases: list[Argument]
    body: Block
    fields: list[str]
    """The annotated names of the body, in order: the fields of a dataclass."""
    annotations: list[str]
    """The text of the annotation of each."""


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
    names = _LAZY_BRANCHES.get(kind, kind.__struct_fields__)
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


def names_in(node: Node | Block) -> set[str]:
    return {each.id for each in walk(node) if isinstance(each, Name)}


def method_name(node: Node | None) -> str:
    """The `f` of `x.f(...)`. Empty for any other node."""
    return node.func.name if isinstance(node, Call) and isinstance(node.func, Attribute) else ""


def called_name(node: Node | None) -> str:
    """The `f` of `f(...)` or of `x.f(...)`. Empty for any other node."""
    if isinstance(node, Call) and isinstance(node.func, Name):
        return node.func.id
    return method_name(node)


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
