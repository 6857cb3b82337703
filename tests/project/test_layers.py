"""These tests check that imports go down through the layers of `lib`, and never in a circle."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import lib
from tests.support import ROOT

# The layers are listed from the lowest. The top-level modules and `memory` are the core, which is below them all.
LAYERS = [
    {"schema", "io", "table_files"},
    {"models", "storage", "analysis", "user_data"},
    {"running", "reporting"},
    {"studies"},
    {"cli", "notebook"},
    {"", "__main__"},
]
CORE = 0
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "lib").rglob("*.py")
}


def imports(module):
    """Yield the modules of `lib` that this one imports, even inside a function or under TYPE_CHECKING."""
    package = module if FILES[module].stem == "__init__" else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(FILES[module].read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in FILES)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            if source in FILES:
                for alias in node.names:
                    submodule = f"{source}.{alias.name}"
                    yield submodule if submodule in FILES else source


def top_level_name(module):
    """Return "models" for lib.models.cost, and "" for lib itself."""
    parts = module.split(".")
    return parts[1] if len(parts) > 1 else ""


def layer(module):
    for number, names in enumerate(LAYERS, start=1):
        if top_level_name(module) in names:
            return number
    return CORE


def is_allowed(module, imported):
    if imported == "lib":  # any module may read lib.__version__
        return True
    return layer(imported) == CORE or layer(imported) < layer(module)


def test_a_package_imports_only_from_the_layers_below_it():
    pairs = [(module, imported) for module in FILES for imported in imports(module)]
    between_packages = [pair for pair in pairs if top_level_name(pair[0]) != top_level_name(pair[1])]
    assert len(between_packages) > 100
    assert [pair for pair in between_packages if not is_allowed(*pair)] == []


def test_no_modules_import_each_other_in_a_circle():
    graph = {module: set(imports(module)) - {module, "lib"} for module in FILES}
    assert set(TopologicalSorter(graph).static_order()) == set(FILES)  # a circle raises CycleError, which lists it


def test_every_package_is_in_the_wheel():
    listed = (ROOT / "pyproject.toml").read_text()
    packages = [module for module, path in FILES.items() if path.stem == "__init__"]
    assert [name for name in packages if f'"{name.replace("lib", "rewardflip", 1)}"' not in listed] == []


def test_importing_lib_loads_no_sub_package_except_memory():
    program = (
        "import lib, sys; lib.Memory().store([lib.Attempt('a', 'b', 1)]).text('a');"
        "print([name for name, module in sys.modules.items() if name in ('torch', 'pandas')"
        " or (name[:4] == 'lib.' and name != 'lib.memory' and hasattr(module, '__path__'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True) == "[]\n"
    assert all(getattr(lib, name) is not None for name in lib.__all__)
