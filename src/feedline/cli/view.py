"""`feedline view`."""

import sys
from typing import Annotated, Any

import typer
from rich.filesize import decimal

from feedline.cli.ending import CommandError
from feedline.cli.output import JsonOption, print_json, say
from feedline.cli.profile import Profile
from feedline.cli.report.hints import hints_of
from feedline.cli.report.scenes import Scenes, file_name
from feedline.cli.sampling import AllOption, Sample, SampleOption
from feedline.cli.sources import PathsArgument, SplitOption, resolve
from feedline.io import gfile
from feedline.io.files import atomic_write, open_file
from feedline.wording import counted

_PAGE_START = b"<!doctype html"


def view(
    paths: PathsArgument,
    out: Annotated[
        str, typer.Option("--output", "-o", help="The page to write, or - for standard output.")
    ] = "report.html",
    split: SplitOption = None,
    sample: SampleOption = None,
    everything: AllOption = False,
    images: Annotated[
        int, typer.Option("--images", min=0, max=200, metavar="N", help="Pictures in the gallery.")
    ] = 20,
    as_json: JsonOption = False,
) -> None:
    """Write one self-contained page with the schema, histograms, labels, images and episodes."""
    from feedline.cli import episodes
    from feedline.cli.report.page import render, render_episodes  # The others need no Pillow.

    if out != "-":
        _check_replaceable(out)
    if folder := episodes.lerobot_folder(paths):
        opened = episodes.open_lerobot_folder(folder, split)
        facts, shown = episodes.lerobot_facts(opened), episodes.scenes_of(opened) if images else []
        rows = episodes.step_rows(facts)
        page = render_episodes(file_name(folder), episodes.headline(facts), shown, rows)
        read = {"records_read": facts["episodes"], "sampled": False}
        return _write(page, out, read if as_json else None, counted(facts["episodes"], "episode"))
    source = resolve(paths, split)
    hints = hints_of(source.info)
    scenes = Scenes(images, hints)
    profile = Profile(Sample(source.files, sample, everything), scenes.watch)
    name = file_name(source.folder or paths[0])
    title = hints.title or name + (f" and {len(paths) - 1:,} more" if len(paths) > 1 else "")
    page = render(title, source, profile, scenes.chosen(), images, hints)
    coverage = profile.sample.coverage
    read = {"records_read": coverage.read, "sampled": not coverage.is_complete}
    return _write(page, out, read if as_json else None, profile.sample.describe())


def _write(page: bytes, out: str, read: dict[str, Any] | None, origin: str) -> None:
    if out == "-":
        sys.stdout.buffer.write(page)
        return
    with atomic_write(out) as file:
        file.write(page)
    if read:
        print_json({"path": out, "bytes": len(page), **read})
    else:
        say(f"Wrote {out} ({decimal(len(page))}) from {origin}")


def _check_replaceable(out: str) -> None:
    """`-o` before a glob would otherwise put the page in place of the first shard."""
    if gfile.isdir(out):
        raise CommandError(f"{out} is a folder; name the page, such as report.html")
    is_taken = gfile.exists(out) and gfile.stat(out).length
    if is_taken and open_file(out).read(0, len(_PAGE_START)).lower() != _PAGE_START:
        raise CommandError(f"{out} exists and is not an HTML page, so it is left as it is")
