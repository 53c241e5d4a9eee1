"""The command line: `python -m kiln watch` and `python -m kiln run`."""
from __future__ import annotations

import argparse
import contextlib
import os
import re
import sys

from . import __version__
from ._errors import Error
from ._program import run_program
from ._stopping import GROWTH_STATUS, ProgramWatch
from ._watch import say


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _size(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([KMGT])i?)?B?", text, re.IGNORECASE)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size, such as 4096, 512K or 1.5GiB")
    return int(float(match[1]) * (1 << 10 * " KMGT".index((match[2] or " ").upper())))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m kiln", description="Runs a TensorFlow 1 program, unchanged, and names the "
        "lines that make its graph grow.")
    parser.add_argument("--version", action="version", version=f"kiln {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="watch|run")
    for name, about in (("watch", "run the program on TensorFlow, and report its leaks"),
                        ("run", "the same, but run every tf.Session on Kiln")):
        command = commands.add_parser(
            name, help=about, description=about, allow_abbrev=False,
            usage="%(prog)s [OPTION...] (SCRIPT | -m MODULE) [ARG...]",
            epilog=f"The exit status is the program's own, or {GROWTH_STATUS} if --fail or a "
            "budget stopped it.")
        command.add_argument("--fail", action="store_true", help="stop at the first leak")
        command.add_argument("--max-nodes", type=_count, metavar="N",
                             help="stop when a graph has more nodes")
        command.add_argument("--max-bytes", type=_size, metavar="SIZE",
                             help="stop when a graph is larger, such as 200M")
        command.add_argument("--json", metavar="FILE", help="write the report as JSON")
        command.add_argument("--chart", metavar="FILE.svg",
                             help="draw nodes and memory over the run")
        if name == "run":
            command.add_argument("--memory-limit", type=_size, default=0, metavar="SIZE",
                                 help="the most that each session may hold")
        command.add_argument("-m", dest="is_module", action="store_true",
                             help="the program is a module, as for python -m")
        command.add_argument("program", nargs=argparse.REMAINDER, metavar="SCRIPT ARG...",
                             help="the program and its own arguments")
    return parser


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    program = options.program[options.program[:1] == ["--"]:]
    if not program:
        parser.error(f"name the program to {options.command}")
    if not options.is_module and not os.path.exists(program[0]):
        parser.error(f"there is no file {program[0]}")
    with contextlib.ExitStack() as stack:
        try:
            watch = ProgramWatch(fail=options.fail, max_nodes=options.max_nodes,
                                 max_bytes=options.max_bytes, json=options.json,
                                 chart=options.chart)
            if options.command == "run":
                from ._takeover import run_sessions
                stack.enter_context(run_sessions(memory_limit=options.memory_limit))
        except (Error, OSError, ValueError) as error:
            parser.exit(2, f"kiln: error: {error}\n")
        with watch:
            status = run_program(program[0], program[1:], options.is_module)
    if watch.has_stopped():
        return GROWTH_STATUS
    if watch.report().runs == 0 and status == 0:
        say("note: The program ran no tf.Session in its main process. Kiln follows forked workers, "
            "but no other process.")
    return status


if __name__ == "__main__":
    sys.exit(main())
