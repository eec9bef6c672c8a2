"""For the build: a requirement that no environment marker can state."""

import sysconfig


def dynamic_metadata(settings, project):
    # It has no wheel for free-threaded Python, and its build needs an assembler and a download.
    is_free_threaded = sysconfig.get_config_var("Py_GIL_DISABLED")
    return {"dependencies": [] if is_free_threaded else ["simplejpeg>=1.7"]}


def dynamic_wheel(settings):
    return {"dependencies": True}
