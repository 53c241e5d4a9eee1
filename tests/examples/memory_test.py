"""Runs the five lessons, from the folder given, and checks the memory in their own tables."""
import re
import subprocess
import sys
import tempfile
import unittest
from collections import namedtuple
from pathlib import Path

EXAMPLES = Path(sys.argv.pop(1)).resolve()
Row = namedtuple("Row", "iteration nodes mib")


def table_under(heading, output):
    part = re.search(rf"^\d\. {heading}:.*?(?=^\d\. |\Z)", output, re.MULTILINE | re.DOTALL)[0]
    return [Row(int(iteration), int(nodes), float(mib)) for iteration, nodes, mib in
            re.findall(r"^ +(\d+) +(\d+) +([\d.]+) MiB +[\d.]+ us$", part, re.MULTILINE)]


class Lessons(unittest.TestCase):
    def check(self, name):
        with tempfile.TemporaryDirectory() as folder:
            output = subprocess.run([EXAMPLES / name], cwd=folder, check=True, text=True,
                                    stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout
        leak, fix = table_under("The mistake", output), table_under("The fix", output)
        self.assertEqual((leak[0].iteration, fix[0].iteration), (1, 1), output)
        self.assertGreaterEqual(min(len(leak), len(fix)), 5, output)

        # The leak can be seen, in every row.
        for earlier, later in zip(leak, leak[1:]):
            self.assertGreater(later.nodes, earlier.nodes, output)
            self.assertGreater(later.mib, earlier.mib + 1, output)
        growth = leak[-1].mib - leak[0].mib
        self.assertGreater(growth, max(10, leak[0].mib / 4), output)

        # The fix starts from the same level, and stays there once its caches are warm.
        self.assertAlmostEqual(fix[0].mib, leak[0].mib, delta=min(growth, leak[0].mib) / 5,
                               msg=output)
        self.assertEqual(fix[-1].nodes, fix[0].nodes, output)
        self.assertLess(fix[-1].mib - fix[1].mib, growth / 20, output)
        self.assertLess(fix[-1].mib, leak[1].mib, output)

        self.assertRegex(output, r"\nExercises\n\n  a\. .+\n  b\. .+\n\Z")

    def test_expression_in_a_loop(self):
        self.check("expression_in_a_loop")

    def test_load_a_model_once(self):
        self.check("load_a_model_once")

    def test_segment_a_folder(self):
        self.check("segment_a_folder")

    def test_style_features(self):
        self.check("style_features")

    def test_cost_over_labels(self):
        self.check("cost_over_labels")


if __name__ == "__main__":
    unittest.main()
