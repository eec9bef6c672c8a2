"""Writes api.md from the source's signatures and docstrings: `python docs/make_api.py`.

The source is read and not imported, so this needs neither PyTorch nor JAX.
"""

import functools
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
    "federated.data_spec": "data-specs.md",
    "federated.folder_store": "data-specs.md",
    "federated.protos": "data-specs.md",
    "federated.rounds": "data-specs.md",
    "federated.selectors": "data-specs.md",
    "federated.stores": "data-specs.md",
    "federated.structures": "data-specs.md",
    "audio": "strings.md#sound",
    "image": "images.md",
    "io.codecs": "images.md",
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
    "dataset.dataset.Dataset.explain": "slow-stage.md",
    "dataset.tables.CsvDataset": "tables-and-conversion.md#csv-in-a-pipeline",
    "dataset.dataset.Dataset.cache": "pipelines.md#caching-and-saving",
    "dataset.dataset.Dataset.distribute": "many-ranks.md",
    "dataset.dataset.Dataset.element_spec": "values.md#specs",
    "dataset.dataset.Dataset.global_shuffle": "pipelines.md#random-access",
    "dataset.dataset.Dataset.ignore_errors": "pipelines.md#errors",
    "dataset.dataset.Dataset.lanes": "scaling.md#lanes",
    "dataset.dataset.Dataset.pack": "pipelines.md#packing",
    "dataset.dataset.Dataset.padded_batch": "values.md#batching",
    "dataset.dataset.Dataset.parse_example": "examples.md#parsing",
    "dataset.dataset.Dataset.ragged_batch": "values.md#batching",
    "dataset.dataset.Dataset.shard": "many-ranks.md",
    "dataset.dataset.Dataset.sparse_batch": "values.md#batching",
    "dataset.corpora": "corpora.md",
    "dataset.iterator": "checkpoints.md",
    "dataset.iterator.Iterator.close": "pipelines.md#threads",
    "dataset.iterator.Iterator.skipped_errors": "pipelines.md#errors",
    "dataset.iterator.Iterator.stats": "slow-stage.md",
    "dataset.loader": "training.md#a-loaders-state",
    "dataset.loader.BaseLoader.waited_seconds": "slow-stage.md",
    "dataset.tables.ParquetDataset": "tables-and-conversion.md#parquet-in-a-pipeline",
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
    "get_extra_state",
    "has_given_features",
    "held_in_memory",
    "infer_spec",
    "resolve",
    "sampler",
    "whole",
    "with_shape",
}
INTERNAL_CLASSES = {"ContainerFormat", "Optimizer", "StreamedFormat"}

INTRODUCTION = """# API reference

This page has every public name after `import feedline as fl`, with its signature and docstring.
`help()` also gives the types. A subclass lists only what it adds. The names of `feedline.tf` and
`feedline.tfds` are [TensorFlow's own](tensorflow.md#what-is-there).

<!-- Written by `python docs/make_api.py`. Edit the docstrings, not this page. -->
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


def docstring(thing):
    """A method may inherit it. Empty if there is none."""
    bases = thing.parent.mro() if thing.parent.is_class else []
    for source in [thing, *(base.members.get(thing.name) for base in bases)]:
        if source and source.docstring:
            return source.docstring.value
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


@functools.cache
def link_to(page):
    title = (DOCS / page.partition("#")[0]).read_text(encoding="utf-8").partition("\n")[0]
    return f"[{title.removeprefix('# ')}]({page})"


def section(title, name, thing, owner):
    """A method links to its page only if that is not the page of `owner`, its class."""
    page = page_of(thing)
    return [
        f"{'####' if owner else '###'} `{title}.{name}`",
        f"`{thing.name}{signature(thing)}`" if signature(thing) else "",
        docstring(thing),
        "" if owner and page_of(owner) == page else f"See {link_to(page)}.",
    ]


def render(modules):
    parts = [INTRODUCTION, " · ".join(f"[{t}](#{t.replace('.', '')})" for t in modules)]
    everything = list(entries(modules))
    for title, module in modules.items():
        parts += [f"## {title}", docstring(module) if module.parent else ""]
        own = {name: thing for where, name, thing in everything if where == title}
        if others := [f"`{name}`" for name in public_names(module) if name not in own]:
            parts.append(("Also here: " if own else "") + ", ".join(others) + ".")
        for name, thing in own.items():
            parts += section(title, name, thing, own.get(name.rpartition(".")[0]))
    return "\n\n".join(part.strip() for part in parts if part) + "\n"


if __name__ == "__main__":
    (DOCS / "api.md").write_text(render(load()), encoding="utf-8")
