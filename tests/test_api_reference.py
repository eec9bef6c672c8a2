import operator
import runpy
from types import SimpleNamespace

import pytest
from support.docs import ROOT

import feedline as fl

script = SimpleNamespace(**runpy.run_path(str(ROOT / "docs" / "make_api.py")))


@pytest.fixture(scope="module")
def modules():
    return script.load()


def test_the_page_is_current(modules):
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert page == script.render(modules), "run: python docs/make_api.py"


def test_every_public_name_has_a_docstring(modules):
    assert [name for _, name, thing in script.entries(modules) if not script.summary(thing)] == []


def test_the_names_in_the_source_are_there_when_it_runs(modules):
    root = SimpleNamespace(fl=fl)
    for title, name, _ in script.entries(modules):
        if title not in ("fl.jax", "fl.torch"):
            assert operator.attrgetter(f"{title}.{name}")(root) is not None


def test_no_exported_name_is_left_out(modules):
    submodules = {"io", "limits", "nest"}
    assert set(fl.__all__) - submodules == set(script.public_names(modules["fl"]))
