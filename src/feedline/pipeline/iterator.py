"""The consumer's end of a pipeline."""

import _thread
import atexit
import threading
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from feedline.errors import CheckpointError
from feedline.io.files import PathArg
from feedline.pipeline import pool
from feedline.pipeline.chunk import Snapshot
from feedline.pipeline.context import Context, Run, Seeds
from feedline.pipeline.cursor import Cursor
from feedline.pipeline.planner import plan
from feedline.pipeline.stage import Stage
from feedline.pipeline.stages.prefetch import Prefetch
from feedline.pipeline.stages.with_options import options_of
from feedline.values.elements import owned
from feedline.values.inference import probing
from feedline.values.nest import Nest

if TYPE_CHECKING:
    from feedline.pipeline.state import Fingerprint
    from feedline.pipeline.stats import Stats


def start_run(stage: Stage, seeds: Seeds) -> tuple[Stage, Context]:
    """The plan as it will run, and a context to open it in."""
    stages = stage.walk()
    run = Run(options_of(stages), sum(isinstance(each, Prefetch) for each in stages))
    return plan(stage) if run.uses_planner else stage, Context(run, seeds, {})


def _shut(cursor: Cursor[Any]) -> None:
    if cursor.run.pool is not pool.current:
        return  # Its threads, locks and files are the parent process's.
    cursor.run.cancelled = True
    try:
        cursor.close()
    finally:
        cursor.run.close()
        for meter in list((cursor.context.meters or {}).values()):
            meter.attach(None)


class _Release:
    """Shuts a cursor once: when it is called, when it is dropped, or at exit.

    `weakref.finalize` would keep the cursor alive, and with it an iterator that the cursor refers
    to, as it does through a bound method or the traceback of an error.
    """

    def __init__(self, cursor: Cursor[Any]) -> None:
        self._unshut = [cursor]
        _releases[id(self)] = self

    def __call__(self) -> None:
        try:
            cursor = self._unshut.pop()
        except IndexError:
            return
        _shut(cursor)

    def __del__(self) -> None:
        # The garbage collector clears weak references first. It runs at any point of any thread,
        # where waiting for a lock could deadlock, and so could waiting for a thread to start.
        if self._unshut and id(self) not in _releases:
            with suppress(RuntimeError):  # The system has no thread to give.
                closer = threading.Thread(target=self, name="feedline-close", daemon=True)
                _thread.start_new_thread(closer.start, ())
                return
        self()


_releases: weakref.WeakValueDictionary[int, _Release] = weakref.WeakValueDictionary()


@atexit.register
def _release_all() -> None:
    for reference in _releases.valuerefs():
        if release := reference():
            release()


class Iterator:
    """Yields a dataset's elements for one epoch, and can save and restore its position.

    After an error it goes on with the next element. After Ctrl-C, and in a forked child, it goes
    on from the last element that it delivered.
    """

    def __init__(self, stage: Stage, epoch: int | None = None) -> None:
        self._stage = stage
        self._seeds: Seeds = {
            seed: (seed.value, seed.next_epoch if epoch is None else epoch) for seed in stage.seeds
        }
        if epoch is None and self._seeds and not probing():
            self._hand_on_seeds()
        self._lock = threading.RLock()
        self._pool = pool.current
        self._cursor: Cursor[Any] | None = None
        self._release: _Release | None = None
        self._progress: tuple[int, Snapshot] = (0, None)
        """Elements delivered, and the position after them: one assignment updates both."""
        self._loaded: Snapshot = None
        self._is_reading = False
        self._is_closed = False
        self._identity: Fingerprint | None = None
        self._measured: tuple[Stage, Context] | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if self._pool is not pool.current:
            self._leave_parent_process()
        with self._lock:
            if self._is_reading:
                raise RuntimeError("an iterator cannot be read from inside its own pipeline")
            while not self._is_closed:
                self._is_reading = True
                try:
                    values = self._read()
                except pool.Cancelled:
                    self._drop_cursor()
                    continue
                except Exception:
                    raise
                except BaseException:
                    self._drop_cursor()  # It was interrupted at an unknown point.
                    raise
                finally:
                    self._is_reading = False
                if values:
                    return values[0]
                self._is_closed = True
                self._drop_cursor()
        raise StopIteration

    next = get_next = __next__

    def _read(self) -> list[Any]:
        cursor = self._cursor or self._adopt(
            self._open(self._stage, self._seeds, self._progress[1])
        )
        try:
            values, position = cursor.step()
        except Exception:
            self._progress = self._progress[0], cursor.mark()
            raise
        if values:
            values[0] = owned(values[0])
        self._progress = self._progress[0] + len(values), position
        return values

    def _open(self, stage: Stage, seeds: Seeds, snapshot: Snapshot) -> Cursor[Any]:
        running, context = start_run(stage, seeds)
        cursor = running.open(context)
        try:
            if snapshot is not None:
                cursor.restore(snapshot)
        except BaseException:
            _shut(cursor)
            raise
        self._measured = running, context
        return cursor

    def _adopt(self, cursor: Cursor[Any]) -> Cursor[Any]:
        self._drop_cursor()
        self._cursor, self._release = cursor, _Release(cursor)
        return cursor

    def _drop_cursor(self) -> None:
        release, self._cursor, self._release = self._release, None, None
        if release is not None:
            release()

    def _leave_parent_process(self) -> None:
        self._lock, self._is_reading, self._pool = threading.RLock(), False, pool.current
        self._drop_cursor()

    def _hand_on_seeds(self) -> None:
        """Makes the dataset's next iterator the epoch after this one."""
        for seed, (value, epoch) in self._seeds.items():
            seed.value, seed.next_epoch = value, epoch + 1

    @property
    def element_spec(self) -> Nest:
        """The type of the elements."""
        return self._stage.spec

    @property
    def skipped_errors(self) -> int:
        """How many errors `ignore_errors` has skipped since the start or the last restore."""
        return self._measured[1].run.skipped_errors if self._measured else 0

    def state_dict(self) -> dict[str, Any]:
        """The position after the last element delivered, as plain data.

        It never waits for the pipeline, and may be called from a signal handler or another thread.
        """
        if self._pool is pool.current and self._lock.acquire(blocking=False):
            try:
                # A position that was restored and not yet read from stays as it was saved.
                if not self._is_reading and self._cursor and self._progress[1] is not self._loaded:
                    self._progress = self._progress[0], self._cursor.snapshot()
            finally:
                self._lock.release()
        return self.bookmark()()

    def bookmark(self) -> Callable[[], dict[str, Any]]:
        """A function that returns the present state, however far the iterator has moved on.

        Taking one costs next to nothing, so code that reads ahead can keep one with each element.
        """
        seeds, progress = self._seeds, self._progress

        def state() -> dict[str, Any]:
            from feedline.pipeline.state import Progress, encode_state

            return encode_state(self._fingerprint(), Progress(list(seeds.values()), *progress))

        return state

    def _fingerprint(self) -> "Fingerprint":
        from feedline.pipeline.state import fingerprint

        if self._identity is None:
            self._identity = fingerprint(self._stage)
        return self._identity

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Continues from a state of this pipeline. If that fails, the iterator is unchanged.

        Later iterators of the dataset go on with the epochs after the restored one.
        """
        self._load(self._stage, state)

    def _load(self, stage: Stage, state: Mapping[str, Any]) -> None:
        from feedline.pipeline import state as states

        states.check_state(state)
        try:
            identity = states.fingerprint(stage)
        except FileNotFoundError as error:
            raise CheckpointError(f"the state needs a file that is missing: {error}") from error
        states.check_fingerprint(state, identity)
        progress = states.decode_progress(state)
        if self._pool is not pool.current:
            self._leave_parent_process()
        with self._lock:
            self._stop()
            try:
                seeds = dict(zip(stage.seeds, progress.seeds, strict=True))
                cursor = self._open(stage, seeds, progress.snapshot)
            except (CheckpointError, OSError, MemoryError):
                raise
            except Exception as error:
                raise CheckpointError(f"the state does not fit this pipeline: {error!r}") from error
            self._adopt(cursor)
            self._stage, self._seeds, self._identity = stage, seeds, identity
            self._progress, self._loaded = (
                (progress.delivered, progress.snapshot),
                progress.snapshot,
            )
            self._is_closed = False
            self._hand_on_seeds()

    def save(self, path: PathArg, include_pipeline: bool = False) -> None:
        """Writes the state to a file or URL, which keeps its old content until the new is whole.

        With `include_pipeline`, `feedline.restore` can continue where no pipeline was built.
        """
        from feedline.pipeline.checkpoint import write_checkpoint

        write_checkpoint(path, self.state_dict(), self._stage if include_pipeline else None)

    def restore(self, path: PathArg, trust: bool = False) -> None:
        """Continues from a file that `save` wrote.

        With `trust`, a pipeline that the file includes is loaded, which runs its code, and
        replaces this iterator's.
        """
        from feedline.pipeline.checkpoint import naming, read_checkpoint

        checkpoint = read_checkpoint(path)
        with naming(path):
            if trust and checkpoint.pipeline is not None:
                self._switch(checkpoint.load_pipeline(), checkpoint.state)
                return
            try:
                self._load(self._stage, checkpoint.state)
            except CheckpointError as error:
                if checkpoint.pipeline is not None:
                    error.args = (
                        f"{error}; to run the pipeline that it includes, pass trust=True",
                    )
                raise

    def _switch(self, saved: Stage, state: Mapping[str, Any]) -> None:
        """Runs the saved plan. If it is a copy of the dataset's, later epochs follow on from it."""
        own = self._stage
        self._load(saved, state)
        if [part.describe() for part in own.walk()] == [part.describe() for part in saved.walk()]:
            for seed, copy in zip(own.seeds, saved.seeds, strict=False):
                seed.value, seed.next_epoch = copy.value, copy.next_epoch

    def reset(self) -> None:
        """Starts this epoch again from its first element."""
        if self._pool is not pool.current:
            self._leave_parent_process()
        with self._lock:
            self._stop()
            self._progress, self._is_closed = (0, None), False

    def close(self) -> None:
        """Stops the pipeline's work and frees its buffers. The state can still be saved."""
        if self._pool is not pool.current:
            self._leave_parent_process()
        self._is_closed = True
        if cursor := self._cursor:
            cursor.run.cancelled = True  # Ends a read that another thread is waiting in.
        with self._lock:
            if not self._is_reading:
                self._stop()

    def _stop(self) -> None:
        cursor = self._cursor
        self._drop_cursor()
        if cursor is not None:
            cursor.run.pool.join(cursor.run)

    def stats(self) -> "Stats":
        """Each stage's time, elements, parallelism and buffer use since the start or a restore."""
        from feedline.pipeline.stats import Stats

        return Stats(*(self._measured or start_run(self._stage, self._seeds)))

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("an iterator cannot be pickled: use state_dict() or save()")


def restore(path: PathArg, trust: bool = False) -> Iterator:
    """Continues a pipeline that was saved with `include_pipeline=True`.

    This runs code from the file, so it needs `trust=True`.
    """
    from feedline.pipeline.checkpoint import naming, read_checkpoint

    checkpoint = read_checkpoint(path)
    with naming(path):
        if checkpoint.pipeline is not None and not trust:
            raise CheckpointError("loading its pipeline runs code: pass trust=True if it is yours")
        iterator = Iterator(checkpoint.load_pipeline())
        iterator.load_state_dict(checkpoint.state)
    return iterator
