"""The consumer's end of a pipeline."""

import _thread
import atexit
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from types import TracebackType
from typing import TYPE_CHECKING, Any

from feedline.backports import Self
from feedline.dataset.agreement import FIRST_CHECKED_STEP, Agreement, agreement_for
from feedline.dataset.draws import begin_epoch, draws_at, preview_size, set_upcoming, upcoming_draws
from feedline.engine import pool
from feedline.engine.block import Snapshot
from feedline.engine.context import Context, Run
from feedline.engine.driver import Driver
from feedline.engine.epochs import Draws, Pass
from feedline.engine.node import Node
from feedline.engine.planner import exact_nodes
from feedline.engine.running import open_node
from feedline.errors import CheckpointError
from feedline.io.files import PathArg
from feedline.ops.prefetch import options_of
from feedline.ops.shares import shares_of
from feedline.redaction import redacted
from feedline.values.elements import owned
from feedline.values.nest import Nest
from feedline.values.placeholders import probing

if TYPE_CHECKING:
    from feedline.dataset.recipe import RecipeChange
    from feedline.dataset.state import Fingerprint
    from feedline.dataset.stats import Stats


_PURITY_CHECKS = 4


def context_for(node: Node, draws: Draws) -> Context:
    stages = node.walk()
    buffers = sum(each.traits.reads_ahead for each in stages)
    run = Run(options_of(stages), buffers, draws.by_share)
    run.exact, run.last = exact_nodes(stages), [node]
    while run.last[-1].traits.is_transparent:
        run.last = [*run.last, run.last[-1].input]
    seeds = dict(zip(node.seeds, draws.seeds, strict=True))
    return Context(run, seeds, {}, shares=shares_of(node) if draws.by_share else {})


def _impurity(node: Node) -> str:
    """The likely cause of a whole state that does not fit the plan and the files that it is of."""
    labels = dict.fromkeys(each.label for each in node.walk() if each.infers_spec)
    if not labels:
        return ""
    return (
        f". A restore calls the functions of {', '.join(labels)} again: if one was edited, or uses "
        "np.random or other state, that is the cause. Draw random numbers in random_map"
    )


def _shut(driver: Driver) -> None:
    if driver.run.pool is not pool.current:
        return  # Its threads, locks and files are the parent process's.
    driver.run.cancelled = True
    try:
        driver.close()
    finally:
        driver.run.close()
        for meter in list((driver.context.meters or {}).values()):
            meter.detach()


class _Release:
    """Shuts a driver once: when it is called, when it is dropped, or at exit.

    `weakref.finalize` would keep the driver alive, and with it an iterator that the driver refers
    to, as it does through a bound method or the traceback of an error.
    """

    def __init__(self, driver: Driver) -> None:
        self._unshut = [driver]
        _releases[id(self)] = self

    def __call__(self) -> None:
        try:
            driver = self._unshut.pop()
        except IndexError:
            return
        _shut(driver)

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

    def __init__(self, stage: Node, epoch: int | Draws | None = None) -> None:
        self._stage = node = stage
        self._pass = Pass(self)
        if isinstance(epoch, Draws):
            self._draws = epoch
        elif epoch is not None or not node.seeds:
            self._draws = draws_at(node, epoch or 0)
        else:
            self._draws = upcoming_draws(node) if probing() else begin_epoch(node, self._pass)
        self._agreement: Agreement | None = None
        self._next_milestone = 1
        self._lock = threading.RLock()
        self._pool = pool.current
        self._driver: Driver | None = None
        self._release: _Release | None = None
        self._progress: tuple[int, Snapshot] = (0, None)
        """Elements delivered, and the position after them: one assignment updates both."""
        self._loaded: Snapshot = None
        self._is_reading = False
        self._is_closed = False
        self._identity: Fingerprint | None = None
        self._measured: tuple[Node, Context] | None = None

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
                    self._drop_driver()
                    continue
                except Exception as error:
                    redacted(error)
                    raise
                except BaseException:
                    self._drop_driver()  # It was interrupted at an unknown point.
                    raise
                finally:
                    self._is_reading = False
                if values:
                    return values[0]
                self._is_closed = self._pass.has_ended = True
                self._drop_driver()
        raise StopIteration

    next = get_next = __next__

    def _read(self) -> list[Any]:
        driver = self._driver or self._adopt(
            self._open(self._stage, self._draws, self._progress[1])
        )
        try:
            values, position = driver.next_row()
        except Exception:
            self._progress = self._progress[0], driver.mark()
            raise
        if values:
            values[0] = owned(values[0])
        self._progress = self._progress[0] + len(values), position
        if self._progress[0] >= self._next_milestone:
            self._pass_milestone(self._progress[0])
        return values

    def _pass_milestone(self, delivered: int) -> None:
        """At each power of two, which is often enough to tell a look and to compare ranks."""
        is_first = self._next_milestone == 1
        self._pass.delivered, self._next_milestone = delivered, 1 << delivered.bit_length()
        if is_first and preview_size(self._stage) is None:
            self._agreement = agreement_for(self._stage, self._draws)
        if self._agreement is not None and delivered >= FIRST_CHECKED_STEP:
            self._agreement.check(delivered)

    def _open(self, node: Node, draws: Draws, snapshot: Snapshot, purity_checks: int = 0) -> Driver:
        context = context_for(node, draws)
        context.run.purity_checks = purity_checks
        driver = open_node(node, context)
        try:
            if snapshot is not None:
                driver.restore(snapshot)
        except BaseException:
            _shut(driver)
            raise
        context.run.purity_checks = 0
        self._measured = node, context
        return driver

    def _adopt(self, driver: Driver) -> Driver:
        self._drop_driver()
        self._driver, self._release = driver, _Release(driver)
        return driver

    def _drop_driver(self) -> None:
        release, self._driver, self._release = self._release, None, None
        if release is not None:
            release()

    def _leave_parent_process(self) -> None:
        self._lock, self._is_reading, self._pool = threading.RLock(), False, pool.current
        self._drop_driver()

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
                if not self._is_reading and self._driver and self._progress[1] is not self._loaded:
                    self._progress = self._progress[0], self._driver.snapshot()
            finally:
                self._lock.release()
        return self.bookmark()()

    def bookmark(self) -> Callable[[], dict[str, Any]]:
        """A function that returns the present state, however far the iterator has moved on.

        Taking one costs next to nothing, so code that reads ahead can keep one with each element.
        """
        draws, progress = self._draws, self._progress

        def state() -> dict[str, Any]:
            from feedline.dataset.state import Progress, encode_state

            return encode_state(self._fingerprint(), Progress(draws, *progress))

        return state

    def _fingerprint(self) -> "Fingerprint":
        from feedline.dataset.state import fingerprint

        has_moved = self._progress[1] is not self._loaded
        if self._identity is None or (has_moved and not self._identity.is_final):
            identity = fingerprint(self._stage)
            for versions in list(self._measured[1].run.versions.values()) if self._measured else ():
                if path := versions.first_changed():
                    raise CheckpointError(f"{path} has changed since this epoch began")
            self._identity = identity
        return self._identity

    def load_state_dict(
        self, state: Mapping[str, Any] | Sequence[Mapping[str, Any]], strict: bool = True
    ) -> "RecipeChange":
        """Continues from a state of this pipeline. If that fails, the iterator is unchanged.

        With lanes, a list of the states of all the ranks continues on any number of ranks. Unless
        `strict`, the pipeline's weights, named sources and sizes may have changed, and the result
        says which sources were kept, added and removed.

        Later iterators of the dataset go on with the epochs after the restored one.
        """
        return self._load(self._stage, state, strict)

    def _load(self, node: Node, given: Any, strict: bool = True) -> "RecipeChange":
        from feedline.dataset import state as states
        from feedline.dataset.recipe import RecipeChange, source_names

        state = states.joined(given)
        try:
            identity = states.fitted(state, states.fingerprint(node))
        except FileNotFoundError as error:
            raise CheckpointError(f"the state needs a file that is missing: {error}") from error
        node = identity.plan
        try:
            states.check_fingerprint(state, identity)
        except CheckpointError:
            if strict:
                raise
            from feedline.dataset.recipe_change import with_new_recipe

            progress, report = with_new_recipe(node, identity, state, given)
            advice = ""
            if not identity.groups:  # The check may have listed remote files again.
                identity = states.fingerprint(node)
        else:
            progress = states.decode_progress(state)
            report, advice = RecipeChange(source_names(node), [], []), _impurity(node)
            identity = states.as_restored(identity, state, progress)
        if self._pool is not pool.current:
            self._leave_parent_process()
        with self._lock:
            self._stop()
            draws = progress.draws
            try:
                driver = self._open(node, draws, progress.snapshot, _PURITY_CHECKS * draws.by_share)
            except CheckpointError as error:
                error.args = (f"{error}{advice}",)
                raise
            except (OSError, MemoryError):
                raise
            except Exception as error:
                message = f"the state does not fit this pipeline: {error!r}{advice}"
                raise CheckpointError(message) from error
            self._adopt(driver)
            self._stage, self._draws, self._identity = node, draws, identity
            is_converted = callable(progress.snapshot) or identity.lanes is not None
            self._loaded = driver.snapshot() if is_converted else progress.snapshot
            self._progress = progress.delivered, self._loaded
            self._is_closed, self._next_milestone = False, 1
            set_upcoming(node, draws.following())
        return report

    def save(self, path: PathArg, include_pipeline: bool = False) -> None:
        """Writes the state to a file or URL, which keeps its old content until the new is whole.

        With `include_pipeline`, `feedline.restore` can continue where no pipeline was built.
        """
        from feedline.dataset.checkpoint import write_checkpoint

        write_checkpoint(path, self.state_dict(), self._stage if include_pipeline else None)

    def restore(self, path: PathArg, trust: bool = False) -> None:
        """Continues from a file that `save` wrote.

        With `trust`, a pipeline that the file includes is loaded, which runs its code, and
        replaces this iterator's.
        """
        from feedline.dataset.checkpoint import naming, read_checkpoint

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

    def _switch(self, saved: Node, state: Mapping[str, Any]) -> None:
        """Runs the saved plan. If it is a copy of the dataset's, later epochs follow on from it."""
        own = self._stage
        self._load(saved, state)
        if [part.describe() for part in own.walk()] == [part.describe() for part in saved.walk()]:
            with suppress(ValueError):  # Its branches share their random stages in another way.
                set_upcoming(own, self._draws.following())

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
        if driver := self._driver:
            driver.run.cancelled = True  # Ends a read that another thread is waiting in.
        with self._lock:
            if not self._is_reading:
                self._stop()

    def _stop(self) -> None:
        driver = self._driver
        self._drop_driver()
        if driver is not None:
            driver.run.pool.join(driver.run)

    def stats(self) -> "Stats":
        """Each stage's time, elements, parallelism and buffer use since the start or a restore."""
        from feedline.dataset.stats import Stats

        return Stats(*(self._measured or (self._stage, context_for(self._stage, self._draws))))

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
    from feedline.dataset.checkpoint import naming, read_checkpoint

    checkpoint = read_checkpoint(path)
    with naming(path):
        if checkpoint.pipeline is not None and not trust:
            raise CheckpointError("loading its pipeline runs code: pass trust=True if it is yours")
        iterator = Iterator(checkpoint.load_pipeline())
        iterator.load_state_dict(checkpoint.state)
    return iterator
