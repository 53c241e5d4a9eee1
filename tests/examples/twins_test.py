"""Checks the lessons' Python twins, and the blow-up suite's reading of their reports.

usage: twins_test.py LIBKILN_C

The twins themselves run only if KILN_TENSORFLOW_PYTHON names a Python that has TensorFlow.
"""
import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "bench" / "blowup"))
from twins import MIB, TWINS, series_of  # noqa: E402

LIBRARY = Path(sys.argv.pop(1)).resolve()
PYTHON = os.environ.get("KILN_TENSORFLOW_PYTHON")
ITERATIONS = 10


def run(command, twin, *arguments):
    """The numbers that the twin prints, and the report on it."""
    package = {"PYTHONPATH": str(ROOT / "tools" / "python"), "KILN_LIBRARY": str(LIBRARY)}
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run([PYTHON, "-m", "kiln", command, "--json", "report.json", twin.script,
                               "--iterations", str(ITERATIONS), *arguments],
                              cwd=folder, env=os.environ | package, capture_output=True, text=True)
        if done.returncode != 0:
            raise AssertionError(done.stderr)
        return ([float(number) for number in re.findall(r"-?\d+\.?\d*", done.stdout)],
                json.loads(Path(folder, "report.json").read_text()))


class Twins(unittest.TestCase):
    def test_each_is_short_and_has_a_lesson_and_a_place_in_the_suite(self):
        scripts = set((ROOT / "examples" / "python").glob("*.py"))
        self.assertEqual(scripts, {twin.script for twin in TWINS.values()})
        for script in scripts:
            self.assertLess(len(script.read_text().splitlines()), 40, script)
            self.assertIn("// Lesson", (ROOT / "examples" / f"{script.stem}.cc").read_text())

    def test_a_report_becomes_a_series_that_ends_at_the_memory_cap(self):
        # Seven runs come before this loop, and each of its iterations has two.
        report = {"samples": [{"run": run, "seconds": run / 4, "nodes": run, "bytes": run,
                               "resident_bytes": run * MIB} for run in range(1, 30)]}
        series = series_of(report, TWINS["reimport"], "leaking", mebibytes=5)
        self.assertEqual([(point["iteration"], point["growth_mib"], point["step_us"])
                          for point in series], [(2, 2, 5e5), (3, 4, 5e5), (4, 6, 5e5)])

    @unittest.skipUnless(PYTHON, "KILN_TENSORFLOW_PYTHON is not set")
    def test_the_marked_lines_leak_and_the_fix_prints_the_same(self):
        for twin in TWINS.values():
            lines = twin.script.read_text().splitlines()
            marked = {i for i, line in enumerate(lines, 1) if line.endswith("# leaks")}
            wanted = None
            for command in ("watch", "run"):
                for form, arguments in (("leaking", []), ("finalized", ["--fix"])):
                    with self.subTest(script=twin.script.name, command=command, form=form):
                        numbers, report = run(command, twin, *arguments)
                        named = {place["line"] for leak in report["leaks"]
                                 for place in (leak, *leak["callers"])}
                        self.assertEqual(named, set() if arguments else marked)
                        self.assertEqual(twin.iterations_in(report["runs"], form), ITERATIONS)
                        wanted = wanted or numbers
                        self.assertTrue(numbers)
                        for got, want in zip(numbers, wanted, strict=True):
                            self.assertAlmostEqual(got, want, delta=2e-3 * abs(want))


if __name__ == "__main__":
    unittest.main()
