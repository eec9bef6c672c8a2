"""Turns the arguments of `Dataset`'s source methods into stages."""

import errno
from collections.abc import Callable
from itertools import filterfalse
from typing import Any

from feedline.engine.handle import dataset_of, node_of
from feedline.engine.node import Node
from feedline.io.files import PathArg, PathsArg, as_path, expand_paths, is_url
from feedline.io.files.listing import look_up, stamped
from feedline.io.files.names import as_text
from feedline.io.files.patterns import is_glob, listed
from feedline.io.files.threads import concurrently
from feedline.io.records.base import Span
from feedline.ops.elements import Elements, FileNames
from feedline.ops.slices import kept
from feedline.redaction import public_name
from feedline.values import nest
from feedline.values.elements import normalize
from feedline.values.nest import Nest
from feedline.values.placeholders import probing
from feedline.values.specs import TensorSpec


def single(tensors: Nest) -> Node:
    node = Elements([nest.map_structure(kept, normalize(tensors))])
    node.name = "from_tensors"
    return node


def paths_of(patterns: PathsArg) -> list[str]:
    return _paths_while_probing(patterns) if probing() else expand_paths(patterns)


def _paths_while_probing(patterns: PathsArg) -> list[str]:
    """The names may be made up, so no server is asked, and what is missing fails only if read."""
    paths = []
    for name in map(as_text, listed(patterns)):
        try:
            paths += [name] if is_url(name) else expand_paths(name)
        except (OSError, ValueError):
            paths.append(name)
    return paths


def file_names(patterns: PathsArg) -> FileNames:
    from feedline.io import gfile

    if probing():
        return FileNames(sorted(paths_of(patterns)))
    given = list(map(as_text, listed(patterns)))
    paths = expand_paths(list(filter(is_glob, given)))
    unseen = expand_paths(list(filterfalse(is_glob, given)))
    seen = {url: each.status for url, each in look_up(list(filter(is_url, unseen))).items()}
    unseen = [stamped(path, status) if (status := seen.get(path)) else path for path in unseen]
    workers = 16 if any(map(is_url, unseen)) else 1
    found = concurrently(lambda path: bool(seen.get(path)) or gfile.exists(path), unseen, workers)
    if not all(found):
        raise FileNotFoundError(
            errno.ENOENT, "No file matches", public_name(unseen[found.index(False)])
        )
    return FileNames(sorted(paths + unseen))


def signature(declared: Nest, types: Nest, shapes: Nest) -> Nest:
    """`from_generator`'s type, from either of the forms that tf.data takes."""
    if types is None:
        if shapes is not None:
            raise TypeError("output_shapes needs output_types")
        return declared
    if declared is not None:
        raise TypeError("pass output_signature or output_types, not both")

    def spec_at(path: nest.Path, dtype: Any) -> TensorSpec:
        shape = shapes
        for key in path if shapes is not None else ():
            shape = shape[key]
        return TensorSpec(shape, dtype)

    return nest.map_with_paths(spec_at, types)


def store_prefix(folder: PathArg) -> str:
    from feedline.io import gfile

    return gfile.join(as_path(folder), "elements")


def saved(folder: PathArg, spec: Nest, join_shards: Callable[[Any], Any] | None) -> Node:
    from feedline.io.stores import read_manifest
    from feedline.ops.stored import stored_elements

    try:
        manifest = read_manifest(store_prefix(folder))
    except FileNotFoundError:
        from feedline.io.tf_saved.folder import is_saved_folder

        if not is_saved_folder(as_path(folder)):
            raise
        return _saved_by_tensorflow(as_path(folder), spec, join_shards)
    spec = manifest.spec if spec is None else spec
    if join_shards is None or not manifest.shards:
        return stored_elements(manifest.shards, spec)
    return _joined([stored_elements([shard], spec) for shard in manifest.shards], join_shards)


def _joined(shards: list[Node], join_shards: Callable[[Any], Any]) -> Node:
    datasets = dataset_of(Elements(list(map(dataset_of, shards))))
    return node_of(join_shards(datasets), "what reader_func returns")


def _saved_by_tensorflow(folder: str, spec: Nest, join_shards: Callable[[Any], Any] | None) -> Node:
    from feedline.io.tf_saved.folder import read_folder
    from feedline.ops.decoded import Decoded
    from feedline.ops.files import Files

    format, shards, _ = read_folder(folder)

    def elements(spans: list[Span], cycle_length: int = 1) -> Node:
        files = Files("load", format, spans, cycle_length=cycle_length)
        return Decoded(files, format, format.spec if spec is None else spec)

    if join_shards is not None and shards:
        return _joined(list(map(elements, shards)), join_shards)
    return elements([span for shard in shards for span in shard], len(shards))
