import argparse
import compileall
import importlib.util
import os
import pkgutil
import sys
from pathlib import Path

from benchmarks import chart, harness, workloads

names = [module.name for module in pkgutil.iter_modules(workloads.__path__)]
parser = argparse.ArgumentParser(description="Measures feedline beside TensorFlow.")
parser.add_argument("workloads", nargs="*", help=f"by default all: {', '.join(names)}")
parser.add_argument("--data", type=Path, default=harness.ROOT / "build" / "benchmarks")
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--runs", type=int, default=3, help="of each race; the lowest ratio counts")
parser.add_argument("--scale", type=int, default=1, help="multiply the data of each race")
parser.add_argument("--alone", action="store_true", help="leave the peers out")
parser.add_argument("--others", action="store_true", help="add Grain and the tfrecord package")
parser.add_argument("--chart", type=Path, help="draw the races into this image file")
arguments = parser.parse_args()
if unknown := set(arguments.workloads) - set(names):
    parser.error(f"no such workload: {', '.join(sorted(unknown))}")

os.environ["FEEDLINE_BENCHMARK_SCALE"] = str(arguments.scale)
# pip leaves the peers compiled. An editable install that may write no bytecode would not be.
compileall.compile_dir(Path(importlib.util.find_spec("feedline").origin).parent, quiet=1)
missed, rates = [], {}
for name in arguments.workloads or names:
    folder = harness.prepared(name, arguments.data.resolve() / f"x{arguments.scale}")
    if hasattr(harness.load(name), "report"):
        lines = harness.in_process(name, "report", str(folder))
    else:
        peers = [] if arguments.alone else harness.peers_of(name, arguments.others)
        runs = [
            harness.race(name, folder, arguments.repeats, peers[:1]) for _ in range(arguments.runs)
        ]
        results, *_ = runs = sorted(runs, key=harness.ratio)
        if peers[1:]:  # They are too far behind for more runs to matter.
            results = results | harness.race(name, folder, 1, peers[1:]) | results
        rates[name] = {library: result["rate"] for library, result in results.items()}
        line, is_met = harness.verdict(name, results)
        lines = [f"{line}; all runs: {', '.join(f'{harness.ratio(run):,.1f}' for run in runs)}"]
        missed += [name] * (not is_met)
    print("\n".join(f"{name}: {line}" for line in lines), flush=True)
if arguments.chart:
    chart.draw(rates, arguments.chart)
sys.exit(f"missed the target: {', '.join(missed)}" if missed else 0)
