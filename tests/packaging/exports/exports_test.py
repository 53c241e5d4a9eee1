"""exports_test.py NM LIBRARY C_LIBRARY with-mpi|without-mpi

Each library exports its headers' API, and nothing else.
"""
import collections
import re
import subprocess
import sys
import unittest
from pathlib import Path

INCLUDE = Path(__file__).resolve().parents[3] / "include"
C_HEADER = INCLUDE / "kiln/c.h"
HEADERS = sorted(set(INCLUDE.rglob("*.h")) - {C_HEADER})
NAME = r"operator(?:\(\)|[^\w\s(]+| [\w:]+)|~?\w+"

Api = collections.namedtuple("Api", "classes names out_of_line")


def read_api():
    """The classes that the headers define, and the functions and variables that they declare.

    `out_of_line` counts the overloads of each function that only the library can define.
    """
    api = Api(set(), set(), collections.Counter())
    for header in HEADERS:
        text = re.sub(r'//.*|^#.*|"(\\.|[^"\n])*"|\[\[.*?\]\]', "", header.read_text(), flags=re.M)
        scopes, statement = [], ""  # A scope is a name, or None for a function's body.
        for piece in re.split(r"([{};])", text):
            if piece not in ("{", "}", ";") or statement.count("(") > statement.count(")"):
                statement += piece
                continue
            if piece == "}":
                scopes.pop()
            else:
                opened = None if None in scopes else declare(api, scopes, statement, piece)
                if piece == "{":
                    scopes.append(opened)
            statement = ""
    return api


def declare(api, scopes, statement, end):
    """Notes one declaration. Returns the name of the namespace or class that it opens, if any."""
    if scope := re.search(r"\b(namespace|class|struct) ([\w:]+)(<.*>)?( final)?( :[^(]*)? $",
                          statement):
        if end == "{" and scope[1] != "namespace":
            api.classes.add("::".join([*scopes, scope[2]]))
        return scope[2] if end == "{" else None
    bare = without_arguments(statement)
    function = re.search(rf"({NAME})\(", bare.split(" = ")[0])
    if named := function or re.search(r"(\w+)\s*(=|$)", bare):
        name = "::".join([*scopes, named[1]])
        api.names.add(name)
        inline = r"\b(template|friend|using|static_assert)\b|= (default|delete|0)$"
        if function and end == ";" and not re.search(inline, statement):
            api.out_of_line[name] += 1
    return None


def without_arguments(text):
    """Drops template arguments and ABI tags."""
    count = 1
    while count:
        text, count = re.subn(r"(?<=\w)(?<!operator)<[^<>]*>|\[abi:\w+\]", "", text)
    return text


def name_of(symbol):
    """kiln::Shape::rank for "kiln::Shape::rank() const", and kiln::Error for its typeinfo."""
    symbol = re.sub(r"^[a-z ]+ for ", "", without_arguments(symbol))
    found = re.search(rf"(\w+::)+({NAME})(?=\(|$)", symbol)
    return found[0] if found else symbol


def exports_of(library):
    listing = subprocess.check_output(
        [NM, "--dynamic", "--defined-only", "--demangle", library], text=True)
    return {line.split(" ", 2)[2] for line in listing.splitlines()}


class Exports(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.symbols = exports_of(LIBRARY)
        cls.api = read_api()

    def test_nothing_else_is_exported(self):
        def is_public(name):
            # A class also has the members that the compiler writes for it.
            return (name in self.api.names or name in self.api.classes
                    or name.rpartition("::")[0] in self.api.classes)

        self.assertEqual(sorted(s for s in self.symbols if not is_public(name_of(s))), [])

    def test_every_function_is_exported(self):
        self.assertGreater(len(self.api.out_of_line), 300)
        exported = collections.Counter(map(name_of, self.symbols))
        self.assertEqual(dict(self.api.out_of_line - exported), {})

    def test_errors_can_be_caught_by_their_type(self):
        for error in ("Error", "InvalidArgumentError", "GraphFinalizedError", "DataLossError"):
            self.assertIn(f"typeinfo for kiln::{error}", self.symbols)

    def test_the_c_library_exports_just_what_its_header_declares(self):
        declarations = re.sub(r"//.*", "", C_HEADER.read_text())
        self.assertEqual(exports_of(C_LIBRARY), set(re.findall(r"(kiln_\w+)\(", declarations)))


if __name__ == "__main__":
    NM, LIBRARY, C_LIBRARY, MPI = sys.argv[1:]
    if MPI == "without-mpi":
        HEADERS.remove(INCLUDE / "kiln/mpi.h")
    Exports.maxDiff = None
    unittest.main(argv=sys.argv[:1])
