import argparse
import pkgutil
import sys
from pathlib import Path

from benchmarks import harness, workloads

names = [module.name for module in pkgutil.iter_modules(workloads.__path__)]
parser = argparse.ArgumentParser(description="Measures feedline beside TensorFlow.")
parser.add_argument("workloads", nargs="*", help=f"by default all: {', '.join(names)}")
parser.add_argument("--data", type=Path, default=harness.ROOT / "build" / "benchmarks")
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--alone", action="store_true", help="leave the peer out")
arguments = parser.parse_args()
if unknown := set(arguments.workloads) - set(names):
    parser.error(f"no such workload: {', '.join(sorted(unknown))}")

missed = []
for name in arguments.workloads or names:
    folder = harness.prepared(name, arguments.data.resolve())
    if hasattr(harness.load(name), "report"):
        lines = harness.in_process(name, "report", str(folder))
    else:
        line, is_met = harness.race(name, folder, arguments.repeats, arguments.alone)
        lines = [line]
        missed += [name] * (not is_met)
    print("\n".join(f"{name}: {line}" for line in lines), flush=True)
sys.exit(f"missed the target: {', '.join(missed)}" if missed else 0)
