"""`feedline build`."""

import importlib
import inspect
import json
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

import typer

from feedline.cli.ending import CommandError, explain
from feedline.cli.output import say
from feedline.errors import FeedlineError
from feedline.wording import counted


def _option(name: str, help: str, **settings: Any) -> Any:
    """With TFDS's spelling as well as the usual one."""
    names = dict.fromkeys([f"--{name.replace('_', '-')}", f"--{name}"])
    return typer.Option(*names, help=help, show_default=False, **settings)


def build(
    folder: Annotated[
        str, typer.Argument(metavar="[FOLDER]", help="The builder's folder, or its script.")
    ] = ".",
    data_dir: Annotated[
        str | None, _option("data_dir", "By default $TFDS_DATA_DIR or ~/tensorflow_datasets.")
    ] = None,
    overwrite: Annotated[bool, _option("overwrite", "Replace a dataset that is there.")] = False,
    config: Annotated[
        str | None, _option("config", "A config's name, or its fields as JSON. By default all.")
    ] = None,
    manual_dir: Annotated[str | None, _option("manual_dir", "Where the source files are.")] = None,
    extract_dir: Annotated[str | None, _option("extract_dir", "Where to unpack archives.")] = None,
    max_examples_per_split: Annotated[
        int | None, _option("max_examples_per_split", "Stop each split early.", min=0)
    ] = None,
    file_format: Annotated[
        str | None, _option("file_format", "tfrecord, array_record or parquet.")
    ] = None,
    num_shards: Annotated[int | None, _option("num_shards", "For each split.", min=1)] = None,
    beam_pipeline_options: Annotated[
        str | None, _option("beam_pipeline_options", "For a Beam builder: KEY=VALUE,KEY=VALUE.")
    ] = None,
    index: Annotated[bool, _option("index", "Leave the offset index beside the shards.")] = False,
) -> None:
    """Run a TFDS builder script, as `tfds build` does, with no TensorFlow and no downloads."""
    from feedline import tf, tfds

    script = _script(folder)
    tf.install()
    flags = [f"--{pair}" for pair in (beam_pipeline_options or "").split(",") if pair]
    modes = tfds.download.GenerateMode
    settings = tfds.download.DownloadConfig(
        extract_dir=extract_dir,
        manual_dir=manual_dir,
        download_mode=modes.REUSE_CACHE_IF_EXISTS if overwrite else modes.REUSE_DATASET_IF_EXISTS,
        max_examples_per_split=max_examples_per_split,
        beam_options=flags,
        num_shards=num_shards,
        index=index,
    )
    with _naming_the_line(script.parent):
        cls = _builder_class(_imported(script), tfds.core.DatasetBuilder)
        for each in _configs(cls, config):
            arguments = {"file_format": file_format} if file_format else {}
            builder = cls(data_dir=data_dir, config=each, **arguments)
            if builder.is_prepared() and not overwrite:
                say(f"{builder.data_dir} is there already; pass --overwrite to replace it")
                continue
            builder.download_and_prepare(download_config=settings)
            say(f"Wrote {builder.info.full_name} to {builder.data_dir}")
            for name, split in builder.info.splits.items():
                examples = counted(split.num_examples, "example")
                say(f"  {name}: {examples} in {counted(split.num_shards, 'shard')}")


def _script(given: str) -> Path:
    path = Path(given).expanduser().resolve()
    places = [path if path.suffix == ".py" else path.with_name(f"{path.name}.py")]
    if path.is_dir():
        places = [path / f"{path.name}_dataset_builder.py", path / f"{path.name}.py"]
        if len(others := list(path.glob("*_dataset_builder.py"))) == 1:
            places += others
    if (script := next(filter(Path.is_file, places), None)) is None:
        raise CommandError(f"found no builder script at {' or '.join(map(str, places))}")
    return script


def _imported(script: Path) -> ModuleType:
    """As a module of its folder's package, or if it cannot be that, by itself."""
    package = script.parent.name
    if package.isidentifier() and package not in sys.modules:
        sys.path.insert(0, str(script.parent.parent))
        try:
            return importlib.import_module(f"{package}.{script.stem}")
        except ImportError:
            if package == script.stem:
                sys.modules.pop(package, None)
    sys.path.insert(0, str(script.parent))
    return importlib.import_module(script.stem)


def _builder_class(module: ModuleType, base: type) -> Any:
    classes = {each for each in vars(module).values() if inspect.isclass(each)}
    defined = [each for each in classes if each.__module__ == module.__name__]
    builders = [each for each in defined if issubclass(each, base)]
    found = [each for each in builders if not inspect.isabstract(each)]
    if len(found) != 1:
        names = sorted(each.__name__ for each in found)
        lacking = sorted({name for each in builders for name in each.__abstractmethods__})  # type: ignore[attr-defined]
        has = names or (f"one that lacks {', '.join(lacking)}" if lacking else "none")
        raise CommandError(f"{module.__file__} must define one builder class, and has {has}")
    return found[0]


def _configs(cls: Any, given: str | None) -> list[Any]:
    if given is None:
        return list(cls.BUILDER_CONFIGS) or [None]
    if not cls.BUILDER_CONFIGS:
        raise CommandError(f"--config was given, but {cls.name} has no configs")
    return [type(cls.BUILDER_CONFIGS[0])(**json.loads(given)) if given.startswith("{") else given]


@contextmanager
def _naming_the_line(folder: Path) -> Iterator[None]:
    """These errors are shown without a traceback, so they get their place in the script."""
    try:
        yield
    except (FeedlineError, OSError, ValueError, ImportError) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if Path(frame.filename).parent == folder]
        if not own or isinstance(error, BrokenPipeError):
            raise
        raise CommandError(f"{own[-1].filename}:{own[-1].lineno}: {explain(error)}") from None
