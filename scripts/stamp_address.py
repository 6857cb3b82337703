"""This script writes the repository's address into each notebook's set-up cell, and into the Open-in-Colab badges."""

import json
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BADGE = "[![Open in Colab](https://colab.research.google.com/assets/colab-badge.svg)]"
OLD_BADGE = re.compile(rf" {re.escape(BADGE)}\([^)]*\)")
NOTEBOOK_LINK_IN_TABLE = re.compile(r"^\| \[[^]]+\]\(notebooks/([\w.]+)\)", re.MULTILINE)
REPOSITORY_LINE = re.compile(r'^REPOSITORY = "[^"]*"')


def stamp(address: str, root: Path = ROOT, branch: str = "main") -> bool:
    """Write the address into the notebooks and the README, and return whether they got Open-in-Colab badges.

    Colab opens notebooks only from GitHub, so any other address removes the badges.
    """
    if not re.fullmatch(r"(https?|file)://[\w.:/~+%-]+", address):
        raise ValueError(
            f"{address!r} isn't an address that Colab could clone. "
            "Use: make address REPOSITORY=https://github.com/OWNER/NAME, with no user name or token in it."
        )
    github = re.fullmatch(r"https://github\.com/([\w.-]+/[\w.-]+?)(?:\.git)?/?", address)

    def badge(notebook_name: str) -> str:
        if not github:
            return ""
        return f" {BADGE}(https://colab.research.google.com/github/{github[1]}/blob/{branch}/notebooks/{notebook_name})"

    for path in sorted((root / "notebooks").glob("*.ipynb")):
        _stamp_notebook(path, address, badge(path.name))
    readme_path = root / "README.md"
    readme = OLD_BADGE.sub("", readme_path.read_text(encoding="utf-8"))
    readme = NOTEBOOK_LINK_IN_TABLE.sub(lambda link: link[0] + badge(link[1]), readme)
    readme_path.write_text(readme, encoding="utf-8")
    return bool(github)


def _stamp_notebook(path: Path, address: str, badge: str) -> None:
    """Put the badge after the notebook's title, and the address in its set-up cell."""
    notebook = json.loads(path.read_text(encoding="utf-8"))
    first_cell = notebook["cells"][0]["source"]
    first_cell[0] = OLD_BADGE.sub("", first_cell[0]).rstrip("\n") + badge + "\n"
    for cell in notebook["cells"]:
        cell["source"] = [REPOSITORY_LINE.sub(f'REPOSITORY = "{address}"', line) for line in cell["source"]]
    path.write_text(json.dumps(notebook, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def main() -> None:
    """Stamp the address that is given on the command line."""
    try:
        has_badges = stamp(" ".join(sys.argv[1:]))
    except ValueError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    if has_badges:
        print("The address is now in the notebooks' set-up cells and in the Open-in-Colab badges.")
    else:
        print("The address is now in the notebooks' set-up cells. There are no badges, which need a GitHub address.")


if __name__ == "__main__":
    main()
