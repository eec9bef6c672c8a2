"""Writes api.md from the source's signatures and docstrings: `python docs/make_api.py`.

The source is read and not imported, so this needs neither PyTorch nor JAX.
"""

import re
from pathlib import Path

import griffe

DOCS = Path(__file__).resolve().parent
MODULES = [
    "fl",
    "fl.io",
    "fl.io.gfile",
    "fl.io.records",
    "fl.io.settings",
    "fl.image",
    "fl.strings",
    "fl.audio",
    "fl.nest",
    "fl.features",
    "fl.decode",
    "fl.catalog",
    "fl.episodes",
    "fl.federated",
    "fl.tables",
    "fl.torch",
    "fl.jax",
    "fl.testing",
    "fl.limits",
]
# These only give other names to things, so their names are enough.
MODULES_OF_ALIASES = ["fl.train", "fl.experimental"]

# The page that explains a name, by the longest match of where the name is defined.
PAGES = {
    "catalog": "tfds-folders.md",
    "errors": "pipelines.md#errors",
    "features": "features.md",
    "features.decoders": "features.md#decoders",
    "episodes": "episodes.md",
    "federated": "federated.md",
    "audio": "strings.md#sound",
    "image": "images-and-strings.md",
    "io.codecs": "images-and-strings.md",
    "io.examples": "examples.md",
    "io.files": "remote-files.md",
    "io.gfile": "remote-files.md#gfile",
    "io.records": "records.md",
    "io.settings": "remote-files.md#settings",
    "io.tabular": "tables-and-conversion.md#csv-in-a-pipeline",
    "jax": "training.md#jax",
    "limits": "limits.md",
    "dataset": "pipelines.md",
    "engine": "pipelines.md",
    "ops": "pipelines.md",
    "dataset.dataset.Dataset.explain": "pipelines.md#finding-the-slow-stage",
    "dataset.tables.CsvDataset": "tables-and-conversion.md#csv-in-a-pipeline",
    "dataset.dataset.Dataset.cache": "pipelines.md#caching-and-saving",
    "dataset.dataset.Dataset.distribute": "training.md#ranks",
    "dataset.dataset.Dataset.element_spec": "values.md#specs",
    "dataset.dataset.Dataset.global_shuffle": "pipelines.md#random-access",
    "dataset.dataset.Dataset.pack": "pipelines.md#packing",
    "dataset.dataset.Dataset.padded_batch": "values.md#batching",
    "dataset.dataset.Dataset.parse_example": "examples.md#parsing",
    "dataset.dataset.Dataset.ragged_batch": "values.md#batching",
    "dataset.dataset.Dataset.shard": "training.md#ranks",
    "dataset.dataset.Dataset.sparse_batch": "values.md#batching",
    "dataset.corpora": "corpora.md",
    "dataset.iterator": "checkpoints.md",
    "dataset.iterator.Iterator.close": "pipelines.md#threads",
    "dataset.iterator.Iterator.skipped_errors": "pipelines.md#errors",
    "dataset.iterator.Iterator.stats": "pipelines.md#finding-the-slow-stage",
    "dataset.loader": "training.md#a-loaders-state",
    "dataset.loader.BaseLoader.waited_seconds": "training.md#length-and-waiting-time",
    "dataset.tables.ParquetDataset": "tables-and-conversion.md#parquet-in-a-pipeline",
    "engine.processes": "training.md#worker-processes",
    "dataset.readers": "records.md",
    "strings": "strings.md",
    "values.buckets": "strings.md#buckets-and-crosses",
    "tables": "embedding-tables.md",
    "tables.frozen": "embedding-tables.md#serving",
    "testing": "checkpoints.md#checking-your-own-pipeline",
    "testing.features": "features.md#your-own-connector",
    "torch": "training.md#pytorch",
    "torch.embedding": "embedding-tables.md#pytorch",
    "torch.embedding.EmbeddingBagCollection": "embedding-tables.md#many-tables",
    "torch.embedding.plain_embedding": "embedding-tables.md#serving",
    "torch.loader.Loader.load_state_dict": "training.md#a-loaders-state",
    "torch.loader.Loader.set_epoch": "training.md#a-loaders-state",
    "torch.loader.Loader.state_dict": "training.md#a-loaders-state",
    "torch.sharded": "embedding-tables.md#sharding",
    "values": "values.md",
}

# Not for users to call: these methods, and all that the subclasses of these classes add.
INTERNAL_METHODS = {
    "access_points",
    "arguments",
    "bookmark",
    "config_dir",
    "extra_repr",
    "has_given_features",
    "infer_spec",
    "resolve",
    "sampler",
    "whole",
    "with_shape",
}
INTERNAL_CLASSES = {"ContainerFormat", "Optimizer", "StreamedFormat"}

INTRODUCTION = """# API reference

Every public name after `import feedline as fl`, linked to the page that explains it. `help()` gives
the types and the whole docstring. A subclass lists only what it adds. `python docs/make_api.py`
writes this page from the source.
"""


def definition(member):
    return member.final_target if member.is_alias else member


def public_names(module):
    """A package's are all that it takes from feedline. A file's are its `__all__`, or its own."""
    if module.is_init_module:
        names = [
            name
            for name, member in module.members.items()
            if (member.target_path if member.is_alias else member.path).startswith("feedline.")
            and not member.is_module
        ]
    else:
        names = module.exports or [name for name, m in module.members.items() if not m.is_alias]
    return sorted((name for name in names if not name.startswith("_")), key=str.lower)


def methods(cls, listed):
    """Its methods and properties, without those that a class in `listed` has already."""
    if any(base.name in INTERNAL_CLASSES for base in cls.mro()):
        return []
    known = {name for base in cls.mro() if base.path in listed for name in base.all_members}
    members = (definition(m) for name, m in sorted(cls.all_members.items()) if name[0] != "_")
    return [
        member
        for member in members
        if (member.is_function or "property" in member.labels)
        and member.name not in known | INTERNAL_METHODS
    ]


def parameters(function):
    kind, words = griffe.ParameterKind, []
    stars = {kind.var_positional: "*", kind.var_keyword: "**"}
    for parameter in function.parameters:
        if parameter.kind is kind.keyword_only and not any(word[0] == "*" for word in words):
            words.append("*")
        if parameter.kind in stars:
            words.append(stars[parameter.kind] + parameter.name)
        elif parameter.name not in ("self", "cls"):
            words.append(with_default(parameter.name, parameter.default))
    return words


def with_default(name, default):
    return name if default is None else f"{name}={default}"


def signature(thing):
    if thing.is_function:
        return f"({', '.join(parameters(thing))})"
    if not thing.is_class:
        return ""
    for cls in [thing, *thing.mro()]:
        if constructor := cls.members.get("__init__") or cls.members.get("__new__"):
            return signature(constructor)
        if "NamedTuple" in map(str, cls.bases):
            fields = [field for field in cls.attributes.values() if "property" not in field.labels]
            return f"({', '.join(with_default(field.name, field.value) for field in fields)})"
    return ""


def summary(thing):
    """The docstring's first sentence, which a method may inherit. Empty if there is none."""
    bases = thing.parent.mro() if thing.parent.is_class else []
    for source in [thing, *(base.members.get(thing.name) for base in bases)]:
        if source and source.docstring:
            paragraph = " ".join(source.docstring.value.split("\n\n")[0].split())
            return re.split(r"(?<=\.) (?=[A-Z`])", paragraph)[0]
    return ""


def page_of(thing):
    path = thing.path.removeprefix("feedline.") + "."
    return PAGES[max((start for start in PAGES if path.startswith(start + ".")), key=len)]


def load():
    """Each module of the reference, by the name under which users know it."""
    package = griffe.load(
        "feedline", search_paths=[DOCS.parent / "src"], resolve_aliases=True, allow_inspection=False
    )
    return {
        title: definition(package[title[3:]]) if title[3:] else package
        for title in MODULES + MODULES_OF_ALIASES
    }


def entries(modules):
    """(module, name, definition) of everything public, each definition once."""
    first = {}
    for title in MODULES:
        for name in public_names(modules[title]):
            thing = definition(modules[title][name])
            first.setdefault(thing.path, (title, name, thing))
    for title, name, thing in first.values():
        yield title, name, thing
        for method in methods(thing, first) if thing.is_class else []:
            yield title, f"{name}.{method.name}", method


def render(modules):
    lines = [INTRODUCTION, " · ".join(f"[{t}](#{t.replace('.', '')})" for t in modules)]
    everything = list(entries(modules))
    for title, module in modules.items():
        lines += ["", f"## {title}", "", summary(module) if module.parent else "", ""]
        own = {name: thing for where, name, thing in everything if where == title}
        for name, thing in own.items():
            bullet = "  -" if "." in name else "-"
            lines.append(
                f"{bullet} [`{name}{signature(thing)}`]({page_of(thing)}): {summary(thing)}"
            )
        if others := [f"`{name}`" for name in public_names(module) if name not in own]:
            lines += ["", ("Also here: " if own else "") + ", ".join(others) + "."]
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)) + "\n"


if __name__ == "__main__":
    (DOCS / "api.md").write_text(render(load()), encoding="utf-8")
