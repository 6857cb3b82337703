"""The rest of a notebook's set-up cell, once it has found the project."""

import importlib
import re
import subprocess
import sys
import tempfile
import tomllib
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Colab is built around its own copies of these.
KEPT = ("torch", "numpy", "pandas", "ipywidgets", "ipython", "ipykernel")


def prepare(*extras: str, drive: bool = False) -> None:
    """Make `import lib` work. `extras` are those of pyproject.toml."""
    install_missing(extras)
    if str(ROOT) not in sys.path:
        sys.path.insert(0, str(ROOT))
    if drive:
        importlib.import_module("lib.notebook").use_drive()


def install_missing(extras: tuple[str, ...]) -> None:
    missing = [requirement for requirement in requirements(extras) if not _version(_name(requirement))]
    if not missing:
        return
    print(f"Installing {', '.join(map(_name, missing))}.")
    with tempfile.TemporaryDirectory() as scratch:
        constraints = Path(scratch, "constraints.txt")
        constraints.write_text("\n".join(pins()))
        command = [sys.executable, "-m", "pip", "install", "--quiet", "--constraint", str(constraints), *missing]
        pip = subprocess.run(command, capture_output=True, text=True)
    if pip.returncode:
        raise RuntimeError(f"pip could not install {', '.join(missing)}:\n{pip.stdout}{pip.stderr}")
    importlib.invalidate_caches()


def requirements(extras: tuple[str, ...]) -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    optional = [line for extra in ("notebooks", *extras) for line in project["optional-dependencies"][extra]]
    return [line for line in project["dependencies"] + optional if _name(line) != project["name"]]


def pins() -> list[str]:
    """Replacing a package that is already imported would need a restart."""
    imported = [
        name for module, names in metadata.packages_distributions().items() if module in sys.modules for name in names
    ]
    return sorted({f"{name}=={version}" for name in (*KEPT, *imported) if name and (version := _version(name))})


def _name(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0]


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None
