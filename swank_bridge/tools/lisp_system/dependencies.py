"""Questions about a graph of systems."""

from collections import deque

from swank_bridge.protocol.records import Graph, Node
from swank_bridge.protocol.uses import Unused, UnusedDependency
from swank_bridge.toolkit.reply import plural


def _shortest_path(nodes: dict[str, Node], start: str, goal: str) -> list[str] | None:
    """Return a path of at least one step, so that one from a name to itself is a cycle."""
    queue, seen = deque([[start]]), set()
    while queue:
        path = queue.popleft()
        for name in nodes[path[-1]].needs:
            if name == goal:
                return [*path, name]
            if name not in seen:
                seen.add(name)
                queue.append([*path, name])
    return None


def graph_text(graph: Graph) -> str:
    nodes = {node.name: node for node in graph.nodes}
    lines = [f"{next(iter(nodes))} needs {plural(len(nodes) - 1, 'other system')}."]
    lines += [f"{name} -> {', '.join(node.needs)}" for name, node in nodes.items() if node.needs]
    if missing := [name for name, node in nodes.items() if node.missing]:
        lines.append(f"Not found: {', '.join(missing)}")
    cycles: dict[frozenset[str], list[str]] = {}
    for name in nodes:
        if cycle := _shortest_path(nodes, name, name):
            cycles.setdefault(frozenset(cycle), cycle)
    return "\n".join(lines + [f"Cycle: {' -> '.join(cycle)}" for cycle in cycles.values()])


def why_text(dependency: str, graph: Graph) -> str:
    nodes = {node.name: node for node in graph.nodes}
    root, goal = next(iter(nodes)), dependency.lower().lstrip("#:")
    if not (path := _shortest_path(nodes, root, goal)):
        unknown = [name for name, node in nodes.items() if node.missing]
        doubt = f", unless through {', '.join(unknown)}, which ASDF cannot find" * bool(unknown)
        return f"{root} does not need {goal}{doubt}."
    others = [name for name, node in nodes.items() if goal in node.needs and name != path[-2]]
    return " -> ".join(path) + f"\nIt is also needed by: {', '.join(others)}" * bool(others)


def unused_text(found: Unused) -> str:
    if not found.unused:
        return f"{found.name} uses each of its dependencies ({found.count})."
    lines = [
        f"{found.name} has no symbol of {len(found.unused)} of its {found.count} dependencies:"
    ]
    lines += [f"  {one.name}: {_verdict(one)}" for one in found.unused]
    caveat = (
        "One may still be needed for its methods or features: remove it, and test with clean=true."
    )
    return "\n".join([*lines, caveat])


def _verdict(one: UnusedDependency) -> str:
    said = ["unused" if one.has_package else "cannot tell, since it has no package of its own"]
    if one.named_by:
        said.append(f"the defpackage at {', '.join(one.named_by)} names it")
    if one.brings:
        said.append(f"only it brings {', '.join(one.brings)}, which the files do use")
    if one.used_by:
        said.append(f"{', '.join(one.used_by)} uses it, and does not list it")
    return "; ".join(said)
