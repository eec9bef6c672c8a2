"""Running the kernels as on a processor with no extensions."""

from contextlib import contextmanager

from feedline._native import cpu


@contextmanager
def portable_kernels(portable=True):
    cpu.use_portable(portable)
    try:
        yield
    finally:
        cpu.use_portable(False)
