"""Kills a job at random moments, or gives it too little disk, and checks what is left."""

import errno
import io
import itertools
import multiprocessing
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, redirect_stdout

from drills import children
from drills.jobs import JOBS

_PRIVATE_MOUNTS = ["unshare", "--map-root-user", "--mount"]
_DISK_BYTES = 2 << 20


class Witness:
    """Follows a job's output from one attempt to the next."""

    def __init__(self, job):
        self.job = job
        self.reached = None
        self.clean = None
        """What the first attempt found and left, which was not stopped."""

    def after_stop(self, printed, most_hidden):
        promised = [*map(int, printed.split()), *[self.reached] * (self.reached is not None)]
        self.reached = self.job.check()
        assert not promised or (self.reached is not None and self.reached >= max(promised)), (
            f"{max(promised)} had been written, but {self.reached} is found"
        )
        hidden = [path.name for path in self.job.output.rglob(".*")]
        assert len(hidden) <= most_hidden, f"litter piles up: {hidden}"

    def after_finish(self, printed):
        self.after_stop(printed, self.job.most_hidden)
        files = [path.name for path in self.job.output.rglob("*")]
        self.clean = self.clean or files
        assert len(files) == len(self.clean), f"{files} are left for {self.clean}"

    def start_afresh(self):
        for path in self.job.output.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        self.reached = None


def kill_drill(folder, name, kills, seed):
    print(children.run(kill_often, folder, name, kills, seed), end="")


def _forked(job, attempt, delay=None):
    """What an attempt printed, and its seconds if it finished before it was killed."""
    reading_end, writing_end = os.pipe()

    def work():
        os.dup2(writing_end, sys.stdout.fileno())
        print("ready")
        job.work(attempt)
        print("done")

    # A fork has nothing left to import, so the kills land in the work.
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    os.close(writing_end)
    with open(reading_end) as output:
        assert output.readline() == "ready\n"
        start = time.monotonic()
        if delay is not None:
            time.sleep(delay)
            child.kill()
        printed, done, _ = output.read().partition("done")
    child.join()
    assert child.exitcode in (0, -signal.SIGKILL), "the job failed"
    return printed, done and time.monotonic() - start


def kill_often(folder, name, kills, seed):
    """Only a kill that comes before the job has finished counts."""
    rng, job = random.Random(seed), JOBS[name](folder)
    job.prepare()
    witness, killed, littered, attempts = Witness(job), 0, 0, itertools.count()
    with redirect_stdout(io.StringIO()) as output:
        job.work(next(attempts))
    witness.after_finish(output.getvalue())
    witness.start_afresh()
    window = _forked(job, next(attempts))[1]
    witness.start_afresh()
    while killed < kills:
        delay = rng.uniform(0, window / job.attempts_to_finish)
        printed, finished = _forked(job, next(attempts), delay)
        if finished:
            witness.after_finish(printed)
            window *= 0.9
            if not job.replaces or rng.random() < 0.3:
                witness.start_afresh()
        else:
            witness.after_stop(printed, job.most_hidden)
            window *= 1.03  # Together these keep a fifth of the kills too late, whatever the load.
            killed += 1
            littered += any(job.output.rglob(".*"))
    witness.after_finish(_forked(job, next(attempts))[0])
    print(f"kill {name}: {kills} kills in {next(attempts)} attempts, {littered} left hidden files")


def full_disk_drill(folder, name, trials, seed):
    """On a small disk of its own, or where none may be mounted, under a cap on a file's size."""
    (folder / "output").mkdir(parents=True)
    mount = ["mount", "-t", "tmpfs", "-o", f"size={_DISK_BYTES}", "drill", str(folder / "output")]
    probe = [*_PRIVATE_MOUNTS, *mount]
    if shutil.which("unshare") and subprocess.run(probe, capture_output=True).returncode == 0:
        output = children.run(run_out, folder, name, trials, seed, mount, wrapper=_PRIVATE_MOUNTS)
    else:
        output = children.run(run_out, folder, name, trials, seed, None)
    print(output, end="")


def run_out(folder, name, trials, seed, mount):
    if mount:
        subprocess.run(mount, check=True)
    rng, job = random.Random(seed), JOBS[name](folder)
    job.prepare()
    witness, failures = Witness(job), 0

    def try_once(attempt):
        with redirect_stdout(io.StringIO()) as printed:
            try:
                job.work(attempt)
            except OSError as error:
                return printed.getvalue(), error
        return printed.getvalue(), None

    def finish(attempt):
        printed, error = try_once(attempt)
        assert error is None, error
        witness.after_finish(printed)

    finish(0)
    files = [path.stat() for path in job.output.rglob("*") if path.is_file()]
    needed = sum(f.st_blocks * 512 for f in files) if mount else max(f.st_size for f in files)
    for trial in range(trials):
        if not job.replaces or rng.random() < 0.3:
            witness.start_afresh()
        # Half of the trials run out at the very end, where a job commits.
        room = max(0, needed - rng.randrange(1, 8192)) if trial % 2 else rng.randrange(needed)
        with _disk_with(room, job.output) if mount else _files_up_to(room):
            printed, error = try_once(2 * trial + 1)
        if error is not None:
            failures += 1
            assert error.errno in (errno.ENOSPC, errno.EFBIG), repr(error)
            assert str(job.output) in str(error), f"no file is named by {error!r}"
        witness.after_stop(printed, most_hidden=0)
        left = [path.name for path in job.output.rglob("*")]
        assert len(left) <= len(witness.clean), f"{left} are left for {witness.clean}"
        finish(2 * trial + 2)
    assert failures or name == "index", "the disk never ran out"  # An index need not be kept.
    kind = "a small disk" if mount else "a cap on file size"
    print(f"full disk {name}: {trials} trials on {kind}, {failures} refused")


@contextmanager
def _disk_with(room, folder):
    disk = shutil.disk_usage(folder)
    assert disk.total == _DISK_BYTES, "this is not the drill's own disk"
    with tempfile.TemporaryFile(dir=folder, buffering=0) as ballast:
        ballast.write(bytes(max(0, disk.free - room)))
        yield


@contextmanager
def _files_up_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
