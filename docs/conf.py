"""Sphinx's settings for `make docs`. The pages stay plain Markdown that reads well in a clone."""

import posixpath
import re
from pathlib import Path

project = html_title = "feedline"
extensions = ["myst_parser"]
source_suffix = {".md": "markdown", ".myst": "markdown"}
myst_heading_anchors = 4
html_theme = "furo"
html_show_copyright = False
html_copy_source = False


def make_the_readme_the_home_page(app, name, source):
    if name == "index":
        readme = (Path(app.srcdir).parent / "README.md").read_text(encoding="utf-8")
        links = r"(?<=\]\()(?!https?:)[^)#]+"
        source[0] = (
            re.sub(links, lambda link: posixpath.relpath(link[0], "docs"), readme) + source[0]
        )
    else:
        source[0] = source[0].replace("](../README.md", "](index.myst")


def setup(app):
    app.connect("source-read", make_the_readme_the_home_page)
