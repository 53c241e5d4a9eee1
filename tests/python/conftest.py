"""The tests use whichever `kiln` Python finds. Without TensorFlow, some are skipped."""
import os
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def tf():
    """TensorFlow 1's API, with a new default graph."""
    v1 = pytest.importorskip("tensorflow.compat.v1")
    with v1.Graph().as_default():
        yield v1


@pytest.fixture
def python(tmp_path):
    """Runs Python in a new folder, after writing `files` there."""
    def run(*arguments, files=None, **environment):
        for name, text in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(text).lstrip("\n"))
        return subprocess.run([sys.executable, *map(str, arguments)], cwd=tmp_path, text=True,
                              capture_output=True, env={**os.environ, **environment})

    return run
