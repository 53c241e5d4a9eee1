"""tools/check-layout, on small trees that break one rule each."""
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

CHECKER = Path(__file__).resolve().parents[2] / "tools" / "check-layout"


def check(*includes):
    """Runs the checker on a tree in which, for each pair, the first file includes the second."""
    with tempfile.TemporaryDirectory() as root:
        for user, used in includes:
            for name, text in ((used, ""), (user, f'#include "{used.removeprefix("include/")}"\n')):
                path = Path(root, name)
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("a") as file:
                    file.write(text)
        return subprocess.run([sys.executable, CHECKER, root], capture_output=True, text=True)


class Layout(unittest.TestCase):
    def refuses(self, message, *includes):
        result = check(*includes)
        self.assertEqual(result.returncode, 1, result)
        self.assertIn(message, result.stdout)

    def test_allows_includes_that_go_down(self):
        result = check(("ops/math/a.cc", "runtime/op/b.h"), ("ops/math/a.cc", "ops/math/a.h"),
                       ("runtime/op/b.h", "include/kiln/ops/c.h"),
                       ("tools/kiln/main.cc", "include/kiln/d.h"))
        self.assertEqual(result.returncode, 0, result)

    def test_an_upward_include(self):
        self.refuses("runtime/exec/a.cc:1: includes runtime/session/b.h, but runtime/session is "
                     "above runtime/exec", ("runtime/exec/a.cc", "runtime/session/b.h"))

    def test_a_circle_of_a_folder_and_its_subfolder(self):
        self.refuses("a circle: runtime/plan", ("runtime/plan/a.cc", "runtime/plan/passes/b.h"),
                     ("runtime/plan/passes/b.cc", "runtime/plan/a.h"))

    def test_one_family_of_ops_in_another(self):
        self.refuses("ops/math is beside ops/nn", ("ops/nn/a.cc", "ops/math/b.h"))

    def test_io_in_the_planner(self):
        self.refuses("io may include nothing of", ("io/model/a.cc", "runtime/plan/passes/b.h"))

    def test_internals_where_only_the_public_api_belongs(self):
        for user in ("tools/kiln/a.cc", "examples/a.cc", "include/kiln/a.h"):
            self.refuses(f"{user}:1: includes runtime/base/b.h", (user, "runtime/base/b.h"))

    def test_a_folder_that_is_not_listed(self):
        self.refuses("ops/new is not in the list", ("ops/new/a.cc", "runtime/base/b.h"))


if __name__ == "__main__":
    unittest.main()
