"""Checkpoint files: a state, and perhaps its pipeline, behind a checksum."""

import hashlib
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import msgpack

from feedline.dataset.state import VERSION, check_state
from feedline.engine.node import Node
from feedline.errors import CheckpointError
from feedline.io.files import PathArg, as_path, atomic_write, open_file, read_file
from feedline.redaction import redacted

_MAGIC = b"feedline checkpoint "
_HEADER = _MAGIC + b"1\n"
_CHECKSUM_BYTES = 32
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


class Checkpoint(NamedTuple):
    state: dict[str, Any]
    pipeline: bytes | None
    """The pickled plan, which is code."""
    python: str
    """The version that pickled it."""

    def load_pipeline(self) -> Node:
        """Runs the checkpoint's code."""
        if self.pipeline is None:
            raise CheckpointError(
                "it holds no pipeline: build the pipeline and call restore on its iterator, or "
                "save with include_pipeline=True"
            )
        if self.python != _PYTHON:
            # Another version's bytecode can crash the interpreter.
            raise CheckpointError(
                f"its pipeline was saved by Python {self.python}, and this is {_PYTHON}: build the "
                "pipeline and call restore on its iterator without trust"
            )
        from feedline.dataset import version_1

        try:
            is_current = self.state["version"] == VERSION
            plan: Node = (pickle.loads if is_current else version_1.load_pipeline)(self.pipeline)
        except Exception as error:
            raise CheckpointError(f"its pipeline cannot be loaded: {error!r}") from error
        return plan


def write_checkpoint(path: PathArg, state: dict[str, Any], plan: Node | None) -> None:
    checkpoint = Checkpoint(state, None if plan is None else _pickled(plan), _PYTHON)
    body = msgpack.packb(checkpoint._asdict(), unicode_errors="surrogatepass")
    with atomic_write(path) as file:
        file.write(_HEADER + hashlib.sha256(body).digest() + body)


def _pickled(plan: Node) -> bytes:
    import cloudpickle

    try:
        pickled: bytes = cloudpickle.dumps(plan)
    except Exception as error:
        raise CheckpointError(f"the pipeline cannot be included: {error}") from error
    return pickled


def read_checkpoint(path: PathArg) -> Checkpoint:
    """Checks the file and runs none of it."""
    with naming(path):
        head = open_file(path).read(0, len(_HEADER))
        if head != _HEADER:
            is_later = head.startswith(_MAGIC) and len(head) == len(_HEADER)
            raise CheckpointError(
                "its format version is not one that this release reads"
                if is_later
                else "it is not a feedline checkpoint, or is cut short"
            )
        data = memoryview(read_file(path))[len(_HEADER) :]
        checksum, body = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
        if checksum != hashlib.sha256(body).digest():
            raise CheckpointError("it is cut short or was altered: the checksum does not match")
        try:
            checkpoint = Checkpoint(**msgpack.unpackb(body, unicode_errors="surrogatepass"))
        except (ValueError, TypeError) as error:
            raise CheckpointError(f"it cannot be read: {error}") from error
        check_state(checkpoint.state)
        return checkpoint


@contextmanager
def naming(path: PathArg) -> Iterator[None]:
    """Puts the file's name at the head of a CheckpointError."""
    try:
        yield
    except CheckpointError as error:
        error.args = (f"{as_path(path)}: {error}",)
        redacted(error)
        raise
