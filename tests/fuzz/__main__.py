"""Runs each target in a process of its own, on a sanitized build of the extension."""

import argparse
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "build"
FINDINGS = BUILD / "fuzz" / "findings"
THREADS = "threads"
NATIVE_MODULES = "fuzz.parsers", "fuzz.text_and_sound"
HAS_NO_GIL = sysconfig.get_config_var("Py_GIL_DISABLED")
SUPPRESSIONS = Path(__file__).with_name("tsan-no-gil.supp" if HAS_NO_GIL else "tsan.supp")


def main():
    parser = argparse.ArgumentParser(prog="fuzz")
    parser.add_argument("targets", nargs="*", help=f"by default all, and {THREADS!r}")
    parser.add_argument("--seconds", type=int, default=0, help="for each; 0 is the short run")
    parser.add_argument("--replay", type=Path, help="a finding, to give to its target again")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--child", help=argparse.SUPPRESS)
    parser.add_argument("--trace-python", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        return run_here(options)
    if options.replay:
        name = options.replay.name.partition("-")[0]
        return launch(name, ["--replay", str(options.replay)]).returncode

    from fuzz.targets import TARGETS

    known = [THREADS, *sorted(TARGETS)]
    if unknown := set(options.targets) - set(known):
        parser.error(f"there is no target {min(unknown)!r}; choose from {', '.join(known)}")
    shutil.rmtree(FINDINGS, ignore_errors=True)
    FINDINGS.mkdir(parents=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        passed = list(pool.map(lambda name: check(name, options.seconds), options.targets or known))
    return 0 if all(passed) else f"The failing inputs are in {FINDINGS}"


def check(name, seconds):
    from fuzz.targets import TARGETS

    # Instrumenting Python is slow, and tells little about a parser that is written in C++.
    is_python = name != THREADS and TARGETS[name].run.__module__ not in NATIVE_MODULES
    arguments = ["--seconds", str(seconds), *["--trace-python"] * (is_python and seconds > 0)]
    start = time.monotonic()
    done = launch(name, arguments, stderr=subprocess.PIPE, errors="replace")
    runs = re.search(r"number_of_executed_units: (\d+)", done.stderr)
    passed = done.returncode == 0 and runs is not None and not any(FINDINGS.glob(f"{name}-*"))
    if not passed:
        print(re.sub(r"(?m)^(#\d+\t|INFO: ).*\n", "", done.stderr))
    count, took = int(runs[1]) if runs else 0, time.monotonic() - start
    print(f"{name:20}{count:>10,} runs{took:6.0f} s  {'ok' if passed else 'FAILED'}", flush=True)
    return passed


def launch(name, arguments, **streams):
    environment = os.environ | {
        "LD_PRELOAD": f"{runtime_for(name)} libstdc++.so.6",
        # Python does not free everything at exit.
        "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=2:quarantine_size_mb=32",
        "UBSAN_OPTIONS": "print_stacktrace=1",
        "TSAN_OPTIONS": f"halt_on_error=1:suppressions='{SUPPRESSIONS}'",
        # Python's own allocator would hide the ends of small objects.
        "PYTHONMALLOC": "mimalloc" if HAS_NO_GIL else "malloc",
        "PYTHONHASHSEED": "0",
        "OPENBLAS_NUM_THREADS": "1",
    }
    if HAS_NO_GIL:  # Python's own calls of malloc and memcpy are ordered by atomics too.
        environment["TSAN_OPTIONS"] += ":ignore_interceptors_accesses=1"
    command = [sys.executable, "-m", "fuzz", "--child", name, *arguments]
    return subprocess.run(command, env=environment, **streams)


def runtime_for(name):
    if name != THREADS:
        # A preloaded libFuzzer finds only a mutator that is preloaded with it.
        package = Path(importlib.util.find_spec("atheris").origin).parent
        (mutator,) = package.glob("custom_mutator.*.so")
        return f"{package.parent / 'asan_with_fuzzer.so'} {mutator}"
    # GCC's copy of the runtime, since Clang's crashes when it is preloaded.
    return subprocess.check_output(["g++", "-print-file-name=libtsan.so"], text=True).strip()


def run_here(options):
    name = options.child
    del os.environ["LD_PRELOAD"]  # The symbolizer could not start with it.
    folder = "address" if name != THREADS else "no-gil" if HAS_NO_GIL else "thread"
    (path,) = (BUILD / folder).glob("_native*.so")
    spec = importlib.util.spec_from_file_location("feedline._native", path)
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])
    if name == THREADS:
        if HAS_NO_GIL:
            from fuzz.visible_locks import show_locks

            show_locks()
        from fuzz.threads import race

        return race(options.seconds)
    from fuzz import engine

    if options.replay:
        return engine.replay(name, options.replay)
    return engine.fuzz(name, options.seconds, options.trace_python, FINDINGS)


sys.exit(main())
