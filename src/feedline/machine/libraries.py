"""The native libraries that this process has loaded.

threadpoolctl lists them too, but older releases wait for the GIL inside the loader's lock, which
deadlocks with a thread that is importing an extension. The kernel's list takes no such lock.
"""

import ctypes
import os
import re
from contextlib import suppress


def loaded_libraries(name: str) -> dict[str, ctypes.PyDLL]:
    """By path, those whose file name starts with a match of `name`. Only Linux has any."""
    maps = ""
    with suppress(OSError), open("/proc/self/maps", "rb") as file:
        maps = os.fsdecode(file.read())
    found = {}
    for path in set(re.findall(rf" (/.*/(?:{name})[^/\n]*\.so[.\d]*)$", maps, re.MULTILINE)):
        with suppress(OSError):  # It is mapped as data, or has just been unloaded.
            found[path] = ctypes.PyDLL(path, os.RTLD_NOLOAD)
    return found
