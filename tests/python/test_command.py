"""`python -m kiln`, and finding the library."""
import json
import os
import re
import shutil
from pathlib import Path

import pytest

import kiln
from kiln import _library

ROOT = Path(__file__).resolve().parents[2]
LEAK = """
    import os
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    import tensorflow.compat.v1 as tf
    import helper
    tf.disable_v2_behavior()
    os.chdir("site-packages")
    one = tf.constant(1)
    with tf.Session() as session:
        for step in range(12):
            try:
                print(helper.evaluate(session, one))
            except Exception:
                pass
"""
FILES = {"train.py": LEAK, "site-packages/helper.py": """
    def evaluate(session, tensor):
        return session.run(-tensor)
"""}


def with_helper(tmp_path):
    folders = [str(tmp_path / "site-packages"), os.environ.get("PYTHONPATH")]
    return {"PYTHONPATH": os.pathsep.join(filter(None, folders))}


@pytest.mark.parametrize("command", ["watch", "run"])
def test_it_names_the_users_line_and_the_librarys(tf, python, tmp_path, command):
    done = python("-m", "kiln", command, "--json", "report.json", "train.py", files=FILES,
                  **with_helper(tmp_path))
    assert (done.returncode, done.stdout) == (0, "-1\n" * 12)
    assert re.findall(r"train.py:11 adds 1 node \(Neg; .*\) each time, (\d+) times so far\n"
                      r".*helper.evaluate.*\n +inside evaluate\(\) at site-packages/helper.py:2",
                      done.stderr) == ["8", "12"]
    assert json.loads((tmp_path / "report.json").read_text())["runs"] == 12


@pytest.mark.parametrize("option, steps", [("--fail", 7), ("--max-nodes=4", 3)])
def test_a_program_cannot_catch_a_failure(tf, python, tmp_path, option, steps):
    done = python("-m", "kiln", "watch", option, "--json=report.json", "train.py", files=FILES,
                  **with_helper(tmp_path))
    assert (done.returncode, done.stdout) == (3, "-1\n" * steps)
    assert done.stderr.count("kiln: error:") == 1
    assert "train.py:11" in done.stderr and (tmp_path / "report.json").is_file()


@pytest.mark.parametrize("ending", [
    "threading.Thread(target=leak, daemon=True).start(); done.wait()",
    "threading.Thread(target=done.wait).start(); leak()",
    "multiprocessing.get_context('fork').Pool(1).apply(leak)",
    "worker = multiprocessing.get_context('fork').Process(target=leak); worker.start()"])
def test_a_failure_in_any_worker_ends_the_program(tf, python, tmp_path, ending):
    done = python("-m", "kiln", "watch", "--fail", "--json=a.json", "a.py", files={"a.py": f"""
        import multiprocessing, threading
        done = threading.Event()
        def leak():
            import tensorflow.compat.v1 as tf
            with tf.Session() as session:
                for _ in range(9):
                    session.run(tf.constant(1))
            done.set()
        print("started", flush=True)
        {ending}
    """})
    assert (done.returncode, done.stdout) == (3, "started\n")
    assert done.stderr.count("kiln: error:") == 1 and "a.py:7" in done.stderr
    assert "leaks" in json.loads((tmp_path / "a.json").read_text())


def test_a_killed_program_leaves_a_report(tf, python, tmp_path):
    files = {**FILES, "train.py": LEAK + "    os.kill(os.getpid(), 9)"}
    done = python("-m", "kiln", "watch", "--json=a.json", "train.py", files=files,
                  **with_helper(tmp_path))
    assert done.returncode == -9
    assert [leak["line"] for leak in json.loads((tmp_path / "a.json").read_text())["leaks"]] == [11]


@pytest.mark.parametrize("program", [["src/show.py"], ["-m", "src.show"], ["src"]])
def test_a_program_sees_what_python_would_show_it(python, program):
    files = dict.fromkeys(["src/show.py", "src/__main__.py"], """
        import atexit, os, pickle, sys, threading
        class State:
            pass
        def show(when):
            print(when, __name__, __file__, __package__, sys.argv, sys.path[0],
                  "tensorflow" in sys.modules, pickle.dumps(State()))
        show("at once")
        atexit.register(show, "at exit")
        threading.Timer(0.1, show, ["from a thread"]).start()
        sys.exit(7)
    """)
    arguments = [*program, "--json", "-m", "--", "x"]
    plain = python(*arguments, files=files)
    watched = python("-m", "kiln", "watch", *arguments, KILN_LIBRARY="/nowhere")
    assert (watched.returncode, watched.stdout, watched.stderr) == (7, plain.stdout, "")


@pytest.mark.parametrize("text", ["1 / 0", "1 +* 2"])
def test_a_traceback_has_only_the_programs_frames(python, text):
    done = python("-m", "kiln", "watch", "bad.py", files={"bad.py": text})
    assert done.returncode == 1
    assert done.stderr == python("bad.py").stderr


@pytest.mark.parametrize("arguments, message", [
    ("watch", "name the program"),
    ("watch missing.py", "there is no file missing.py"),
    ("watch --max-bytes lots a.py", "'lots' is not a size"),
    ("watch --json nowhere/a.json a.py", "there is no folder"),
    ("watch --chart a.png a.py", "must end in .svg"),
    ("run a.py", "set KILN_LIBRARY")])
def test_a_wrong_command_is_refused_before_the_program_starts(python, arguments, message):
    done = python("-m", "kiln", *arguments.split(), files={"a.py": "print('started')"},
                  KILN_LIBRARY="/nowhere")
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_it_says_when_there_was_nothing_to_watch(python):
    assert "ran no tf.Session" in python("-m", "kiln", "watch", "a.py", files={"a.py": ""}).stderr


def test_a_package_without_a_library_finds_an_installed_kiln(python, tmp_path):
    shutil.copytree(Path(kiln.__file__).parent, tmp_path / "kiln",
                    ignore=shutil.ignore_patterns("*.so*"))
    prefix = tmp_path / "prefix"
    for folder in ("bin", "lib"):
        (prefix / folder).mkdir(parents=True)
    (prefix / "bin/kiln").touch(0o755)
    (prefix / "lib" / _library.FILE_NAME).symlink_to(_library.find_library())
    for variable, value in (("PATH", prefix / "bin"), ("CMAKE_PREFIX_PATH", prefix)):
        done = python("-c", "from kiln._library import *; library(); print(find_library())",
                      **{"KILN_LIBRARY": "", "PATH": "", variable: str(value)})
        assert done.stdout.strip() == str(prefix / "lib" / _library.FILE_NAME), done.stderr


def test_the_version_is_the_projects():
    assert f"project(kiln VERSION {kiln.__version__} " in (ROOT / "CMakeLists.txt").read_text()


def test_the_bindings_have_the_arguments_that_the_header_declares():
    header = re.sub(r"//.*", "", (ROOT / "include/kiln/c.h").read_text())
    header = re.sub(r"void \(\*\w+\)\([^)]*\)", "void* function", header)

    def letter(declaration):
        if "kiln_error_t**" in declaration:
            return "!"
        if "*" in declaration:
            return "p"
        return {"void": "-", "size_t": "z", "int64_t": "l"}.get(declaration.split()[0], "i")

    for name, letters in {**_library._QUICK, **_library._SLOW}.items():
        result, arguments = re.search(rf"^(.*) kiln_{name}\(([^)]*)\)", header, re.M).groups()
        declared = "".join(map(letter, [result, *arguments.split(",")]))
        assert re.sub("[sS]", "p", letters) == declared, name
