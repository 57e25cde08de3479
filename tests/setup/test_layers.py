import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "swank_bridge"
# Each may import only those after it. Modules that stand beside them import none of them.
LAYERS = [
    "cli",
    "server",
    "tools",
    "images",
    "launch",
    "backends",
    "profile",
    "source",
    "swank",
    "wire",
]


def test_imports_point_one_way():
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0]
        forbidden = LAYERS[: LAYERS.index(layer)] if layer in LAYERS else LAYERS
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and path.name != "__main__.py":
                for name in node.names:
                    top, part, *_ = f"{node.module}.{name.name}".split(".")
                    assert top != "swank_bridge" or part not in forbidden, f"{path} imports {part}"
