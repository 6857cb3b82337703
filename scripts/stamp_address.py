"""Writes the repository's address into every notebook's set-up cell and, for GitHub, into Open-in-Colab badges."""

import json
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BADGE = "[![Open in Colab](https://colab.research.google.com/assets/colab-badge.svg)]"
OLD_BADGE = re.compile(rf" {re.escape(BADGE)}\([^)]*\)")


def stamp(address: str, root: Path = ROOT, branch: str = "main") -> bool:
    """Says whether there are badges: Colab opens notebooks from GitHub alone."""
    if not re.fullmatch(r"(https?|file)://[\w.:/~+%-]+", address):
        raise ValueError(
            f"{address!r} isn't an address that Colab could clone. "
            "Use: make address REPOSITORY=https://github.com/OWNER/NAME, with no user name or token in it."
        )
    github = re.fullmatch(r"https://github\.com/([\w.-]+/[\w.-]+?)(?:\.git)?/?", address)

    def badge(name: str) -> str:
        if not github:
            return ""
        return f" {BADGE}(https://colab.research.google.com/github/{github[1]}/blob/{branch}/notebooks/{name})"

    for path in sorted((root / "notebooks").glob("*.ipynb")):
        notebook = json.loads(path.read_text(encoding="utf-8"))
        title = notebook["cells"][0]["source"]
        title[0] = OLD_BADGE.sub("", title[0]).rstrip("\n") + badge(path.name) + "\n"
        for cell in notebook["cells"]:
            cell["source"] = [re.sub(r'^REPOSITORY = "[^"]*"', f'REPOSITORY = "{address}"', s) for s in cell["source"]]
        path.write_text(json.dumps(notebook, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
    readme = OLD_BADGE.sub("", (root / "README.md").read_text(encoding="utf-8"))
    in_table = re.compile(r"^\| \[[^]]+\]\(notebooks/([\w.]+)\)", re.MULTILINE)
    (root / "README.md").write_text(in_table.sub(lambda link: link[0] + badge(link[1]), readme), encoding="utf-8")
    return bool(github)


if __name__ == "__main__":
    try:
        badges = stamp(" ".join(sys.argv[1:]))
    except ValueError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    print("Stamped the set-up cells" + (" and the badges." if badges else ". Only GitHub addresses get a badge."))
