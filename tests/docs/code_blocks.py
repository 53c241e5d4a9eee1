#!/usr/bin/env python3
"""Turns the C++ blocks of Markdown pages into one program, and checks what they print.

README.md in this folder gives the rules for a page.
"""
import argparse
import re
import subprocess
import sys
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PIECE = re.compile(r"<!-- cpp:(?P<note>.*?)-->"
                   r"|^ *```(?P<language>[\w+]*)\n(?P<text>.*?)^ *```$", re.MULTILINE | re.DOTALL)
INCLUDE = re.compile(r"^#include.*$", re.MULTILINE)
MAIN = re.compile(r"^int main\(", re.MULTILINE)
LOCATION = re.compile(r"[\w-]+\.(?:cc|md):\d+")

HEAD = """\
#include <kiln/io.h>
#include <kiln/kiln.h>

#include <fstream>
#include <future>
#include <iostream>
#include <string>
#include <vector>
{includes}

namespace ops = kiln::ops;

// On a thread of its own a block has no callers, like a real main(), so Kiln's messages name none.
constexpr auto kOnAThread = std::launch::async;
int call_main(void (*body)(), char**) {{ return std::async(kOnAThread, body).get(), 0; }}
int call_main(int (*main)(), char**) {{ return std::async(kOnAThread, main).get(); }}
int call_main(int (*main)(int, char**), char** argv) {{
  return std::async(kOnAThread, main, 1, argv).get();
}}
"""
TAIL = """\
int main(int, char** argv) {{
  const std::string place = argv[1] ? argv[1] : "";
  argv[1] = nullptr;
{calls}  return 2;
}}
"""


@dataclass
class Block:
    page: Path
    line: int
    code: str
    given: str  # The declarations that the page's comments have made so far.
    top_level: bool
    output: str | None = None

    @property
    def place(self) -> str:
        return f"{self.page.name}:{self.line}"

    @property
    def runs(self) -> bool:
        return bool(MAIN.search(self.code)) or self.output is not None


def check_excerpt(block: Block, source: str) -> None:
    def words(text: str) -> str:
        return " ".join(text.split())

    whole = words((ROOT / source).read_text(encoding="utf-8"))
    for part in re.split(r"^ *// \.\.\.$", block.code, flags=re.MULTILINE):
        if words(part) not in whole:
            sys.exit(f"{block.place}: {source} does not contain\n{part}")


def read_blocks(page: Path) -> list[Block]:
    text = page.read_text(encoding="utf-8")
    blocks: list[Block] = []
    given = mark = ""
    last: Block | None = None
    for piece in PIECE.finditer(text):
        previous, last = last, None
        if piece["note"] is not None:
            note = piece["note"].strip()
            if note == "top level" or note.startswith("from "):
                mark = note
            else:
                given += note + "\n"
        elif piece["language"] in ("cpp", "c++", "cc"):
            line = text.count("\n", 0, piece.start("text")) + 1
            block = Block(page, line, textwrap.dedent(piece["text"]), given, mark == "top level")
            if mark.startswith("from "):
                check_excerpt(block, mark.removeprefix("from "))
            else:
                blocks.append(last := block)
            mark = ""
        elif piece["language"] == "text" and previous:
            previous.output = textwrap.dedent(piece["text"])
    return blocks


def definition(block: Block, namespace: str) -> str:
    code = f'#line {block.line} "{block.page}"\n{INCLUDE.sub("", block.code)}'
    if block.top_level:
        return code
    if MAIN.search(code):
        # Only the real main() may leave out its return.
        body, _, rest = code.rpartition("}")
        return f"namespace {namespace} {{\n{body}return 0; }}{rest}}}\n"
    usual = "kiln::Graph graph; kiln::Session session(graph);\n{"
    given = "" if block.runs else usual + block.given
    end = "" if block.runs else "}"
    return f"namespace {namespace} {{ void main() {{\n{given}{{\n{code}}}{end} }} }}\n"


def program(blocks: list[Block]) -> str:
    includes = dict.fromkeys(line for block in blocks for line in INCLUDE.findall(block.code))
    calls = [f'  if (place == "{block.place}") return call_main(block_{index}::main, argv);\n'
             for index, block in enumerate(blocks) if block.runs]
    return "".join([HEAD.format(includes="\n".join(includes)),
                    *(definition(block, f"block_{index}") for index, block in enumerate(blocks)),
                    TAIL.format(calls="".join(calls))])


def matches(shown: str, printed: str) -> bool:
    def normal(text: str) -> str:
        return " ".join(LOCATION.sub("FILE:LINE", text).split())

    pattern = ".*".join(re.escape(part.strip()) for part in normal(shown).split("..."))
    return re.fullmatch(pattern, normal(printed)) is not None


def passes(block: Block, executable: Path, folder: str) -> bool:
    result = subprocess.run([str(executable), block.place], cwd=folder, text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if result.returncode != 0:
        print(f"{block.place}: ended with {result.returncode}:\n{result.stdout}")
    elif block.output is not None and not matches(block.output, result.stdout):
        print(f"{block.place}: the page shows\n{block.output}but it printed\n{result.stdout}")
    else:
        print(f"{block.place}: passed")
        return True
    return False


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--write", type=Path, metavar="SOURCE", help="write the program's source")
    action.add_argument("--run", type=Path, metavar="PROGRAM", help="run the compiled program")
    parser.add_argument("pages", type=Path, nargs="+")
    options = parser.parse_args()
    blocks = [block for page in options.pages for block in read_blocks(page.resolve())]
    if options.write:
        options.write.write_text(program(blocks), encoding="utf-8")
        return 0
    with tempfile.TemporaryDirectory() as folder:
        results = [passes(block, options.run.resolve(), folder) for block in blocks if block.runs]
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
