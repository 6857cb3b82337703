"""Imports go one way, wherever in a file they stand."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name

from tests.support import ROOT

# From the bottom. Whatever isn't named is the core, below them all.
LEVELS = [{"schema", "io", "table_files"}, {"models", "storage", "analysis", "user_data"}, {"running", "reporting"}]
LEVELS += [{"studies"}, {"cli", "notebook"}, {"", "__main__"}]
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "lib").rglob("*.py")
}


def imports(module):
    package = module if FILES[module].stem == "__init__" else module.rpartition(".")[0]
    tree = ast.parse(FILES[module].read_text())
    tree.body = [node for node in tree.body if getattr(getattr(node, "test", None), "id", "") != "TYPE_CHECKING"]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (name.name for name in node.names if name.name in FILES)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            names = (f"{source}.{name.name}" for name in node.names)
            yield from (name if name in FILES else source for name in names if source in FILES)


def part(module):
    return [*module.split("."), ""][1]


def level(module):
    return next((i for i, names in enumerate(LEVELS, 1) if part(module) in names), 0)


def test_no_import_goes_up_or_sideways():
    pairs = [(module, other) for module in FILES for other in imports(module) if part(module) != part(other)]
    assert len(pairs) > 100
    assert [(a, b) for a, b in pairs if level(b) >= max(level(a), 1) and b != "lib"] == []  # but for its version


def test_there_are_no_circles():
    order = TopologicalSorter({module: set(imports(module)) - {module, "lib"} for module in FILES}).static_order()
    assert set(order) == set(FILES)


def test_every_package_is_in_the_wheel():
    listed = (ROOT / "pyproject.toml").read_text()
    packages = [module for module, path in FILES.items() if path.stem == "__init__"]
    assert [name for name in packages if f'"{name.replace("lib", "rewardflip", 1)}"' not in listed] == []
