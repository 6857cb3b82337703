"""Runs the examples in the manual, and writes what they print into the pages.

An example is a `python` block that is directly followed by a `text` block, which holds its output. The examples of one
page share their variables. Run `make manual-outputs` after a change to anything that they
print.
"""

import contextlib
import io
import re
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"```python\n(?P<code>(?:(?!```).)*)```\n\n```text\n.*?```\n", re.DOTALL)


def with_fresh_outputs(page: Path) -> str:
    """Return the page's text, with each example followed by what it prints now."""
    variables: dict[str, object] = {"__name__": "__main__"}

    def run_example(example: re.Match[str]) -> str:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(example["code"], variables)
        return f"```python\n{example['code']}```\n\n```text\n{printed.getvalue().strip()}\n```\n"

    # The examples write files, so they run in an empty folder that has only the example data.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("data").symlink_to(ROOT / "data")
        return EXAMPLE.sub(run_example, page.read_text())


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(with_fresh_outputs(page))
