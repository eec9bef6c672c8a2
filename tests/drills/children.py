"""Runs a function of the drills in a new interpreter."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

_TESTS = str(Path(__file__).resolve().parents[1])


@contextmanager
def started(function, folder, *arguments, wrapper=(), **options):
    """Calls `function(folder, *arguments)`. Its cache and temporary files go in `folder`."""
    program = f"""if True:
        import signal, sys
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        sys.path.insert(0, {_TESTS!r})
        from pathlib import Path
        from {function.__module__} import {function.__name__} as function
        function(Path({str(folder)!r}), *{arguments!r})
    """
    folder.mkdir(parents=True, exist_ok=True)
    environment = os.environ | {"FEEDLINE_CACHE_DIR": f"{folder}/cache", "TMPDIR": str(folder)}
    command = [*wrapper, sys.executable, "-u", "-c", program]
    options = {"stdout": subprocess.PIPE, "text": True, "env": environment, **options}
    with subprocess.Popen(command, **options) as child:
        try:
            yield child
        finally:
            child.kill()


def run(function, folder, *arguments, **options):
    """What the child prints. It must succeed."""
    with started(function, folder, *arguments, stderr=subprocess.PIPE, **options) as child:
        output, errors = child.communicate()
    assert child.returncode == 0, output + errors
    return output
