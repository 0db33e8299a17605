"""YAML, as PyYAML's safe loader reads it. Only its plain scalars are ever constructed."""

from __future__ import annotations

from collections.abc import Hashable

import yaml

from .tree import OPAQUE, Builder, Node

_TAG = "tag:yaml.org,2002:"
_SCALARS = frozenset(_TAG + name for name in ("str", "int", "float", "bool", "null"))
_LONGEST_SCALAR = 1000


class _Loader(yaml.SafeLoader):
    """Stops at the limits while it is still parsing, which is slow."""

    def __init__(self, builder: Builder) -> None:
        super().__init__(builder.text)
        self._builder, self._depth = builder, 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        is_key = isinstance(parent, yaml.MappingNode) and index is None
        if not is_key or not self.check_event(yaml.ScalarEvent):
            self._builder.enter(self._depth, self.index)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node


def parse(builder: Builder) -> Node:
    try:
        loader = _Loader(Builder(builder.path, builder.text))
        root = loader.get_single_node()
    except yaml.MarkedYAMLError as error:
        reason = ", ".join(filter(None, (error.context, error.problem)))
        at = error.problem_mark.index if error.problem_mark else 0
        raise builder.error(f"it is not valid YAML: {reason}", at) from None
    except yaml.reader.ReaderError as error:
        raise builder.error(f"it is not valid YAML: {error.reason}", error.position) from None
    return builder.node(None, (0, 0)) if root is None else _tree(builder, loader, root, root, 0)


def _tree(builder: Builder, loader: _Loader, key: yaml.Node, node: yaml.Node, depth: int) -> Node:
    # An alias's value is written at its anchor, which comes earlier.
    start = min(key.start_mark.index, node.start_mark.index)
    builder.enter(depth, key.start_mark.index)
    value: object
    if isinstance(node, yaml.MappingNode) and node.tag == _TAG + "map":
        value = _mapping(builder, loader, node, depth + 1)
    elif isinstance(node, yaml.SequenceNode) and node.tag == _TAG + "seq":
        value = [_tree(builder, loader, each, each, depth + 1) for each in node.value]
    else:
        value = _scalar(loader, node)
    return builder.node(value, (start, node.end_mark.index))


def _mapping(
    builder: Builder, loader: _Loader, node: yaml.MappingNode, depth: int
) -> dict[Hashable, Node]:
    merged: dict[Hashable, Node] = {}
    own: dict[Hashable, Node] = {}
    for key, value in node.value:
        child = _tree(builder, loader, key, value, depth)
        if key.tag != _TAG + "merge":
            if (name := _scalar(loader, key)) is not OPAQUE:
                own[name] = child
            continue
        for source in reversed(child.value) if isinstance(child.value, list) else [child]:
            if not isinstance(source.value, dict):
                raise builder.error("`<<` is given no mapping", key.start_mark.index)
            merged.update(source.value)
    return merged | own


def _scalar(loader: _Loader, node: yaml.Node) -> Hashable:
    is_plain = isinstance(node, yaml.ScalarNode) and node.tag in _SCALARS
    if not is_plain or len(node.value) > _LONGEST_SCALAR:
        return OPAQUE
    try:
        value: Hashable = loader.yaml_constructors[node.tag](loader, node)
    except (ValueError, LookupError):  # As for `!!int many`.
        return OPAQUE
    return value
