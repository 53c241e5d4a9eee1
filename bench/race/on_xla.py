"""Runs a workload in TensorFlow, with XLA compiling whatever it can."""
import os
from pathlib import Path

from case import Case, Step


def load(name: str, folder: Path, case: Case, threads: int) -> Step:
    os.environ["TF_XLA_FLAGS"] = "--tf_xla_auto_jit=2 --tf_xla_cpu_global_jit"
    import on_tensorflow  # TensorFlow reads the flags as it loads.
    return on_tensorflow.load(name, folder, case, threads)
