"""The rest of a notebook's set-up cell, once it has found the project."""

import importlib
import subprocess
import sys
import tempfile
import tomllib
import warnings
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parent.parent
# Colab is built around its own copies of these.
KEPT = ("torch", "numpy", "pandas", "ipywidgets", "ipython", "ipykernel")


def prepare(*extras: str, drive: bool = False) -> None:
    """Make `import lib` work. `extras` are those of pyproject.toml."""
    install_missing(extras)
    # Colab pins a `requests` that warns of the newer chardet that we need, and works with it all the same.
    warnings.filterwarnings("ignore", r"urllib3 \(.*\) or chardet \(")
    if str(ROOT) not in sys.path:
        sys.path.insert(0, str(ROOT))
    if drive:
        importlib.import_module("lib.notebook").use_drive()


def install_missing(extras: tuple[str, ...]) -> None:
    missing = [line for line in requirements(extras) if _lacks(Requirement(line))]
    if not missing:
        return
    names = [Requirement(line).name for line in missing]
    print(f"Installing {', '.join(names)}.")
    for module in [module for module in sys.modules if module.partition(".")[0] in names]:
        del sys.modules[module]  # an old copy that is already imported, as chardet is by `requests`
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
    return [line for line in project["dependencies"] + optional if Requirement(line).name != project["name"]]


def pins() -> list[str]:
    """Replacing a package that is already imported would need a restart."""
    imported = [
        name for module, names in metadata.packages_distributions().items() if module in sys.modules for name in names
    ]
    return sorted({f"{name}=={version}" for name in (*KEPT, *imported) if name and (version := _version(name))})


def _lacks(requirement: Requirement) -> bool:
    version = _version(requirement.name)
    return not version or (requirement.name not in KEPT and not requirement.specifier.contains(version, True))


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None
