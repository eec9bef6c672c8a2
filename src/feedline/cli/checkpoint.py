"""`feedline checkpoint`."""

from typing import Annotated

import typer
from rich.filesize import decimal

from feedline.cli.output import JsonOption, print_facts, print_json, say
from feedline.dataset.checkpoint import naming, read_checkpoint
from feedline.dataset.state import decode_progress
from feedline.io.files import open_file
from feedline.wording import counted


def checkpoint(
    path: Annotated[
        str, typer.Argument(metavar="FILE", help="A file or URL that Iterator.save wrote.")
    ],
    as_json: JsonOption = False,
) -> None:
    """Say which pipeline and position a checkpoint holds, without running its code."""
    saved, file = read_checkpoint(path), open_file(path)
    with naming(path):
        progress = decode_progress(saved.state)
    stages = saved.state["plan"].split("\n")
    if as_json:
        print_json(
            {
                "path": file.path,
                "bytes": file.size,
                "version": saved.state["version"],
                "delivered": progress.delivered,
                "stages": stages,
                "seeds": [{"seed": seed, "epoch": epoch} for seed, epoch in progress.draws.seeds],
                "includes_code": saved.pipeline is not None,
                "python": saved.python,
            }
        )
        return
    code = "none; restore it into the same pipeline"
    if saved.pipeline is not None:
        code = f"the pipeline, for Python {saved.python}; it runs only with trust=True"
    print_facts(
        {
            "Checkpoint": f"{file.path}, {decimal(file.size)}, intact",
            "Position": f"after {counted(progress.delivered, 'element')}",
            "Seeds": ", ".join(f"{seed} in epoch {epoch}" for seed, epoch in progress.draws.seeds),
            "Code": code,
        }
    )
    say()
    for number, stage in enumerate(stages, 1):
        say(f"{number:>3}  {stage}")
