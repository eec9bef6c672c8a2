"""`python -m feedline.tf script.py ...` runs a program with feedline in TensorFlow's place."""

import os
import runpy
import sys

from feedline.tf.aliases import install

_USAGE = "usage: python -m feedline.tf SCRIPT [ARGUMENT ...], or -m MODULE [ARGUMENT ...]"


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:1] in (["-h"], ["--help"]):
        print(_USAGE)
        return
    if arguments in ([], ["-m"]):
        sys.exit(_USAGE)
    if arguments[0] == "-m":
        install()
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
        return
    if not os.path.exists(script := arguments[0]):
        sys.exit(f"{script}: no such file")
    sys.argv, sys.path[0] = arguments, os.path.dirname(os.path.realpath(script))
    install()
    runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main()
