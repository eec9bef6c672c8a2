"""The long forms of the drills."""

import argparse
import tempfile
import traceback
from pathlib import Path

from drills import children, crashes, interrupts, soak
from drills.jobs import JOBS


def soak_drill(folder, _, seconds, seed):
    print(children.run(soak.soak, folder, seconds, seed), end="")


# Each with its cases and its default size.
DRILLS = {
    "kill": (crashes.kill_drill, JOBS, 200),
    "full-disk": (crashes.full_disk_drill, JOBS, 200),
    "ctrl-c": (interrupts.interrupt_drill, interrupts.CALLS, 3),
    "soak": (soak_drill, ["rlds"], 1200),
}


def main():
    parser = argparse.ArgumentParser(prog="drills")
    parser.add_argument("drills", nargs="+", choices=DRILLS)
    parser.add_argument("--size", type=int, help="kills, trials or signals a case; soak seconds")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", metavar="CASE", help="such as build")
    options = parser.parse_args()
    chosen = [
        (drill, case)
        for drill in options.drills
        for case in DRILLS[drill][1]
        if case in (options.only or [case])
    ]
    if not chosen:
        parser.error("these drills have no such case")
    failed = []
    for drill, case in chosen:
        function, _, size = DRILLS[drill]
        with tempfile.TemporaryDirectory() as folder:
            try:
                function(Path(folder), case, options.size or size, options.seed)
            except Exception:
                traceback.print_exc()
                failed.append(f"{drill} {case}")
    return f"Failed: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    raise SystemExit(main())
