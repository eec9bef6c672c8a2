import operator
import re
import runpy
from types import SimpleNamespace

import pytest
from support.docs import PAGES, ROOT

import feedline as fl

script = SimpleNamespace(**runpy.run_path(str(ROOT / "docs" / "make_api.py")))


@pytest.fixture(scope="module")
def modules():
    return script.load()


def test_the_page_is_current(modules):
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert page == script.render(modules), "run: python docs/make_api.py"


def test_every_public_name_has_a_docstring(modules):
    assert [name for _, name, thing in script.entries(modules) if not script.docstring(thing)] == []


def test_the_names_in_the_source_are_there_when_it_runs(modules):
    root = SimpleNamespace(fl=fl)
    for title, name, _ in script.entries(modules):
        if title not in ("fl.jax", "fl.torch"):
            assert operator.attrgetter(f"{title}.{name}")(root) is not None


def test_no_exported_name_is_left_out(modules):
    submodules = {"io", "limits", "nest"}
    assert set(fl.__all__) - submodules == set(script.public_names(modules["fl"]))


def private_modules_in(text, modules):
    public = {*modules, *(f"{title}.{name}" for title, name, _ in script.entries(modules))}
    source = ROOT / "src" / "feedline"
    names = re.findall(r"(?<![\w./-])(?:fl|feedline)\.([\w.]*\w)", text)
    names += [path.replace("/", ".") for path in re.findall(r"\bfeedline/(\w[\w/]*)", text)]
    for package, members in re.findall(r"from feedline\.?([\w.]*) import (.*)", text):
        names += [f"{package}.{member}".lstrip(".") for member in re.findall(r"\w+", members)]
    found = set()
    for parts in (name.split(".") for name in names):
        for start in (parts[: end + 1] for end in range(len(parts))):
            path, name = source.joinpath(*start), ".".join(["fl", *start])
            is_module = path.is_dir() or path.with_suffix(".py").is_file()
            # Below `tf` and `tfds`, the modules have TensorFlow's public names.
            if is_module and name not in public and start[0] not in ("tf", "tfds"):
                found.add(name)
    return found


def test_no_page_for_users_names_a_private_module(modules):
    for_developers = {"architecture.md", "formats.md", "testing.md"}
    text = "\n".join(page.read_text() for page in PAGES if page.name not in for_developers)
    assert private_modules_in(text, modules) == set()


def test_private_modules_are_found_however_they_are_named(modules):
    text = "`feedline.ops`, src/feedline/limits.py, fl.io.gfile.glob\nfrom feedline.io import files"
    text += "\nsrc/feedline/engine/node.py"
    assert private_modules_in(text, modules) == {
        "fl.ops",
        "fl.io.files",
        "fl.engine",
        "fl.engine.node",
    }
