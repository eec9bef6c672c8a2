"""Groups a plan's `concatenate` stages as a state has them.

A chain of them is one stage, unless a `prefetch` or `with_options` parts it. That changes no
element, but it does change the addresses that a state holds.
"""

from feedline.engine.node import Node
from feedline.ops.concatenate import Concatenate


def grouped_as(plan: Node, stages: list[str]) -> Node:
    """The plan with the groups of these saved stages, or as it is if they do not fit."""
    unplaced = {at for at, stage in enumerate(stages) if stage.startswith(f"{Concatenate.name}(")}
    if not unplaced:
        return plan
    position = 0

    def rebuilt(node: Node) -> Node:
        nonlocal position
        if not isinstance(node, Concatenate):
            inputs = tuple(map(rebuilt, node.inputs))
            position += bool(node.describe())
            return node if inputs == node.inputs else node.with_inputs(*inputs)
        group: list[Node] = []
        waiting: list[Node] = []
        for part, following in _parts(node):
            group.append(rebuilt(part))
            waiting += following
            if position in unplaced and stages[position] == Concatenate.of_count(len(group)):
                unplaced.remove(position)
                joined: Node = node.with_inputs(*group)
                for each in waiting:
                    joined = each.with_inputs(joined)
                group, waiting, position = [joined], [], position + 1
        if len(group) > 1:
            unplaced.add(-1)
            return node
        return group[0]

    regrouped = rebuilt(plan)
    return plan if unplaced else regrouped


def _parts(node: Node) -> list[tuple[Node, list[Node]]]:
    """The datasets of a chain, each with the transparent stages that part the chain after it."""
    first, between = node.input, []
    while first.traits.is_transparent:
        between.append(first)
        first = first.input
    parts: list[tuple[Node, list[Node]]] = [(node.input, [])]
    if isinstance(first, Concatenate):
        parts = _parts(first)
        parts[-1][1].extend(reversed(between))
    return parts + [(each, []) for each in node.inputs[1:]]
