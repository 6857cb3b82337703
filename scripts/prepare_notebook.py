"""A notebook's set-up cell runs this file once it has found the project, to install what is missing."""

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
# Colab depends on its own versions of these packages, so they are never replaced.
NEVER_REPLACED = ("torch", "numpy", "pandas", "ipywidgets", "ipython", "ipykernel")


def prepare(*extras: str, drive: bool = False) -> None:
    """Make `import lib` work. `extras` names optional dependencies in pyproject.toml, and `drive` mounts Drive."""
    install_missing(extras)
    # Colab's version of `requests` warns about the newer chardet that we need, although it works with it.
    warnings.filterwarnings("ignore", r"urllib3 \(.*\) or chardet \(")
    if str(ROOT) not in sys.path:
        sys.path.insert(0, str(ROOT))
    if drive:
        importlib.import_module("lib.notebook").use_drive()


def install_missing(extras: tuple[str, ...]) -> None:
    """Install the requirements that are absent or too old, and leave every other package as it is."""
    missing = [line for line in requirements(extras) if _needs_installing(Requirement(line))]
    if not missing:
        return
    names = [Requirement(line).name for line in missing]
    print(f"Installing {', '.join(names)}.")
    for module in [module for module in sys.modules if module.partition(".")[0] in names]:
        del sys.modules[module]  # Forget an old version that is already imported, as chardet is by `requests`.
    with tempfile.TemporaryDirectory() as scratch:
        constraints = Path(scratch, "constraints.txt")
        constraints.write_text("\n".join(pinned_versions()))
        command = [sys.executable, "-m", "pip", "install", "--quiet", "--constraint", str(constraints), *missing]
        pip = subprocess.run(command, capture_output=True, text=True)
    if pip.returncode:
        raise RuntimeError(f"pip could not install {', '.join(missing)}:\n{pip.stdout}{pip.stderr}")
    importlib.invalidate_caches()


def requirements(extras: tuple[str, ...]) -> list[str]:
    """Return the project's requirements, with those of the notebooks and of these extras."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    optional = [line for extra in ("notebooks", *extras) for line in project["optional-dependencies"][extra]]
    return [line for line in project["dependencies"] + optional if Requirement(line).name != project["name"]]


def pinned_versions() -> list[str]:
    """Return pip constraints that keep the packages in use, since replacing an imported one would need a restart."""
    packages = set(NEVER_REPLACED)
    for module, names in metadata.packages_distributions().items():
        if module in sys.modules:
            packages.update(name for name in names if name)
    versions = {name: _installed_version(name) for name in packages}
    return sorted(f"{name}=={version}" for name, version in versions.items() if version)


def _needs_installing(requirement: Requirement) -> bool:
    version = _installed_version(requirement.name)
    if not version:
        return True
    return requirement.name not in NEVER_REPLACED and not requirement.specifier.contains(version, prereleases=True)


def _installed_version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None
