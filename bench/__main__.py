"""Prints the speed matrix. Exits with 1 if a cell gave no figure; a missed target only shows in its line."""

import argparse
import compileall
import os
import platform
import sys
import tempfile
import textwrap
import traceback
from pathlib import Path

import sidecar
import sidecar_plugins
from bench import cluster, report
from bench.cells import console, files, footprint, latency, operators, outputs, rpc, throughput
from bench.run import Run

CELLS = {
    name: cell
    for module in (throughput, latency, footprint, files, outputs, rpc, console, operators, cluster)
    for name, cell in module.CELLS.items()
}


def _cells_named(word: str) -> list[str]:
    if names := [name for name in CELLS if word in (name, name.partition("/")[0])]:
        return names
    raise argparse.ArgumentTypeError(f'no cell is named "{word}"; --help lists them')


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description=__doc__,
        epilog=f"cells: {', '.join(CELLS)}",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--fluent-bit", type=Path, metavar="PATH", help="a Fluent Bit binary to run on the same bytes")
    add(
        "--only",
        type=_cells_named,
        nargs="+",
        metavar="CELL",
        help="cells, or groups: untidy, output, epl, cluster",
    )
    add("--seed", type=int, default=1, metavar="N", help="picks the data")
    add("--seconds", type=float, default=3, metavar="S", help="how long each load runs")
    add("--megabytes", type=int, default=1000, metavar="MB", help="the size of the JSON-lines files")
    # /tmp is often in memory, where a sync costs nothing.
    add("--dir", type=Path, default=Path("/var/tmp"), help="a folder on the disk to measure")
    return parser.parse_args()


def main() -> int:
    options = _options()
    for package in (sidecar, sidecar_plugins):  # as pip does; a checkout may have no bytecode yet
        compileall.compile_dir(package.__path__[0], quiet=1)
    names = [name for group in options.only or [CELLS] for name in group]
    print(
        f"{platform.machine()}, {os.process_cpu_count()} cores, Python {platform.python_version()},", end=" "
    )
    print(f"seed {options.seed}, {options.seconds:g} s a load\n{report.HEADER}", flush=True)
    fluent_bit = options.fluent_bit and options.fluent_bit.absolute()
    run = Run(options.dir, options.seed, options.seconds, options.megabytes, fluent_bit)
    failed = False
    for name in names:
        try:
            with tempfile.TemporaryDirectory(prefix="sidecar-bench-", dir=options.dir) as scratch:
                run.scratch = Path(scratch).absolute()
                for line in CELLS[name](run):
                    print(line, flush=True)
        except Exception as error:  # one broken cell must not cost the others their figures
            failed = True
            print(report.Line(name, "failed", met=False), flush=True)
            print(
                textwrap.indent("".join(traceback.format_exception_only(error)), "    "), end="", flush=True
            )
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
