"""The Python blocks of the docs, as programs."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_HEAVY_IMPORT = re.compile(r"\b(import|from) (jax|orbax|tensorflow|torch)\b|\bfl\.(jax|torch)\b")


def program_of(page):
    """The blocks in order, each on its own lines of the page, so that a traceback points there."""
    lines, is_code = [], False
    for line in page.read_text().splitlines():
        is_fence = line.startswith("```")
        lines.append(line if is_code and not is_fence else "")
        if is_fence:
            is_code = line == "```python"
    return "\n".join(lines)


def pages(with_peers):
    programs = {page: program_of(page) for page in PAGES}
    return [
        page
        for page, program in programs.items()
        if program.strip() and bool(_HEAVY_IMPORT.search(program)) == with_peers
    ]


def run_page(page, folder):
    script = folder / f"{page.stem.replace('-', '_')}_page.py"
    script.write_text(program_of(page))
    return subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True)
