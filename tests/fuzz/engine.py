"""Runs one target under libFuzzer, in a process that has AddressSanitizer preloaded."""

import hashlib
import random
import sys
import traceback
from contextlib import nullcontext
from pathlib import Path

import atheris

from fuzz import mutation


def fuzz(name, seconds, trace_python, findings):
    """Follows coverage for `seconds`, or without them tries the target's fixed inputs."""
    with atheris.instrument_imports(include=["feedline"]) if trace_python else nullcontext():
        from fuzz.targets import TARGETS, low_limits

        target = TARGETS[name]
        seeds = [mutation.pack(arguments) for arguments in target.seeds()]
        for seed in seeds:  # Also imports, and so instruments, what is loaded on first use.
            target.run(**mutation.unpack(seed))

    @atheris.instrument_func
    def run(data):
        try:
            if len(data) > 1:  # With no corpus, libFuzzer starts with inputs of its own.
                target.run(**mutation.unpack(data))
        except Exception as error:
            _keep(error, data, findings, name)

    flags = [f"-artifact_prefix={findings}/{name}-", "-print_final_stats=1"]
    flags += ["-max_len=65536", "-timeout=60", "-malloc_limit_mb=256", "-rss_limit_mb=3000"]
    flags += ["-detect_leaks=0", "-print_funcs=0"]
    if seconds:
        corpus = findings.parent / "corpus" / name
        corpus.mkdir(parents=True, exist_ok=True)
        for seed in seeds:
            (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
        flags += [f"-max_total_time={seconds}", str(corpus)]

        def mutate(data, max_size, seed):
            return mutation.mutated(random.Random(seed), data or seeds[0], _guided_bytes)
    else:
        flags.append(f"-runs={target.runs}")
        inputs = mutation.seeded_inputs(seeds)

        def mutate(data, max_size, seed):
            return next(inputs)

    with low_limits():
        atheris.Setup([sys.argv[0], *flags], run, custom_mutator=mutate)
        atheris.Fuzz()


def replay(name, path):
    from fuzz.targets import TARGETS, low_limits

    arguments = mutation.unpack(path.read_bytes())
    print(arguments)
    with low_limits():
        TARGETS[name].run(**arguments)


def _guided_bytes(rng, data):
    if data and rng.random() < 0.7:
        return atheris.Mutate(data, len(data) + 64)
    return mutation.damage_bytes(rng, data)


def _keep(error, data, findings, name):
    """Saves the first input for each place that raises, and lets the run go on."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    path = findings / f"{name}-{type(error).__name__}-{Path(place.filename).stem}-{place.lineno}"
    if not path.exists():
        path.write_bytes(data)
        traceback.print_exception(error)
