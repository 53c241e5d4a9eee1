"""Builds Kiln's library into the package. pyproject.toml has everything else.

The environment's KILN_BUNDLE names a library to take instead, or is "none" for a package without.
"""
from __future__ import annotations

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent.parent.parent
FILE_NAME = "libkiln_c.so.0"


def can_reuse(build: Path) -> bool:
    """Whether this folder is set up for an optimized library that needs no other of Kiln's."""
    cache = build / "CMakeCache.txt"
    lines = cache.read_text().splitlines() if cache.is_file() else []
    wanted = {"CMAKE_BUILD_TYPE:STRING=Release", "KILN_BUILD_IO:BOOL=ON",
              f"CMAKE_HOME_DIRECTORY:INTERNAL={ROOT}"}
    return wanted <= set(lines) and not any(line.startswith("BUILD_SHARED_LIBS") for line in lines)


def build_library() -> Path | None:
    """None if CMake or Kiln's dependencies are missing, since `watch` is of use without them."""
    cmake = shutil.which("cmake")
    if cmake is None or not (ROOT / "include/kiln/c.h").is_file():
        return None
    environment = dict(os.environ)
    if Path(sys.prefix, "conda-meta").is_dir():
        # CMake would find TensorFlow's protobuf and Abseil there, and mix them with the system's.
        environment["PATH"] = os.pathsep.join(
            folder for folder in os.get_exec_path() if Path(folder) != Path(sys.prefix, "bin"))
    build = ROOT / "build"
    if not can_reuse(build):
        build = ROOT / "build-python"
        configure = [cmake, "-S", str(ROOT), "-B", str(build), "-DCMAKE_BUILD_TYPE=Release"]
        if subprocess.run(configure, env=environment).returncode != 0:
            return None
    subprocess.run([cmake, "--build", str(build), "--target", "kiln_c", "--parallel",
                    environment.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(os.cpu_count() or 1)],
                   env=environment, check=True)
    return build / FILE_NAME


class BuildWithLibrary(build_py):  # type: ignore[misc]
    def run(self) -> None:
        shutil.rmtree(Path(self.build_lib, "kiln"), ignore_errors=True)  # An earlier build's.
        super().run()
        given = os.environ.get("KILN_BUNDLE")
        library = None if given == "none" else given or build_library()
        if library is None:
            self.warn("the package has no library of its own, and will look for an installed Kiln")
        elif not getattr(self, "editable_mode", False):  # That finds it in the checkout.
            shutil.copyfile(library, Path(self.build_lib, "kiln", FILE_NAME))
            wheel = self.distribution.command_obj.get("bdist_wheel")
            if wheel is not None:  # It is for one platform, but for any Python.
                wheel.plat_name, wheel.plat_name_supplied = sysconfig.get_platform(), True


setup(cmdclass={"build_py": BuildWithLibrary})
