"""`feedline convert` between RLDS and LeRobot folders."""

import os
import shutil

from feedline.catalog.locating import folder_path
from feedline.catalog.reading import info
from feedline.cli.convert.destination import Format
from feedline.cli.convert.request import Report, only_split
from feedline.cli.ending import CommandError
from feedline.episodes.lerobot_metadata import is_lerobot
from feedline.episodes.lerobot_writing import write_lerobot
from feedline.episodes.rlds_writing import write_rlds
from feedline.io.files import is_url
from feedline.io.files.litter import temporary_name
from feedline.io.files.names import is_within


def convert_episodes(
    sources: list[str],
    output: str,
    to: Format,
    split: str | None,
    overwrite: bool,
    fps: int | None,
    as_video: bool,
) -> Report:
    folder, output = folder_path(sources[0]), folder_path(output)
    if len(sources) > 1 or is_lerobot(folder) != (to is Format.RLDS):
        raise CommandError(
            f"--to {to} takes one {'LeRobot' if to is Format.RLDS else 'RLDS'} folder"
        )
    if folder == output or is_within(folder, output):
        raise CommandError(f"{output} holds the input; write to another folder")
    report = Report(files=[output])
    if to is Format.RLDS:
        report.rows = write_rlds(folder, split, output, overwrite)
        return report
    if fps is None:
        raise CommandError("RLDS does not say how many steps make a second; pass --fps")
    if is_url(output):
        raise CommandError("--to lerobot writes a local folder, which you can then upload")
    if os.path.exists(output) and not (os.path.isdir(output) and not os.listdir(output)):
        if not is_lerobot(output):
            raise CommandError(f"{output} exists and is no LeRobot folder, so it is left as it is")
        if not overwrite:
            raise CommandError(f"{output} exists; pass --overwrite to replace it")
    split = split or str(only_split(list(info(folder).splits), folder))
    staging = temporary_name(output)
    try:
        report.rows = write_lerobot(folder, split, f"{staging}/new", fps, as_video, report.note)
        if os.path.exists(output):
            os.rename(output, f"{staging}/old")
        os.rename(f"{staging}/new", output)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    return report
