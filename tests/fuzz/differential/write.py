"""Writes random TensorFlow graphs with their results, for check.py. Needs TensorFlow 2.19.

Each graph is built three times from its seed: as the model, and as references in float32 and
float64. A result is kept only if the references agree, which drops ties and ill-conditioned values.
"""
import argparse
import json
import os
import shutil
from pathlib import Path

import numpy as np

from difference import difference

os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0")
import tensorflow.compat.v1 as tf  # noqa: E402
from pattern_graph import PATTERNS, PatternGraph  # noqa: E402
from random_graph import RandomGraph  # noqa: E402
from seeded_graph import TRAINING_STEPS  # noqa: E402

TOLERANCE = 5e-4


class Unusable(Exception):
    pass


def write_model(model, folder):
    if model.has_steps:
        with model.graph.as_default(), model.session() as session:
            session.run(model.initializer)
            model.saver.save(session, str(folder / "model"))
        return {"model": "model.meta", "checkpoint": "model",
                "train": {"targets": ["train"], "steps": TRAINING_STEPS}}
    proto = model.graph.as_graph_def()
    for node in proto.node:
        if node.op == "Placeholder" and model.hides_feed_shapes:
            for dim in node.attr["shape"].shape.dim:
                dim.size = -1
    (folder / "model.pb").write_bytes(proto.SerializeToString())
    return {"model": "model.pb"}


def write_case(folder, make_graph):
    model, single, double = (make_graph(dtype, is_model).build() for dtype, is_model in
                             [(np.float32, True), (np.float32, False), (np.float64, False)])
    if len({(each.about(), len(each.feeds)) for each in (model, single, double)}) > 1:
        raise Unusable("the references are other graphs than the model")
    case = {"about": model.about(), "fusions": model.fusions, "tolerance": TOLERANCE,
            "feeds": {}, "fetches": {}}
    folder.mkdir(parents=True)
    results = zip(model.outputs + model.wrt, single.run(), double.run())
    for i, (tensor, rounded, exact) in enumerate(results):
        is_noise = exact.dtype.kind == "f" and exact.size and 0 < abs(exact).max() < 1e-6
        if is_noise or difference(rounded, exact, TOLERANCE / 10):
            continue
        np.save(folder / f"want_{i}.npy", rounded)
        key = "fetches" if i < len(model.outputs) else "wrt"
        case.setdefault(key, {})[tensor.name] = f"want_{i}.npy"
    if "wrt" in case:
        case["gradient_of"] = "loss:0"
    elif not case["fetches"]:
        raise Unusable("every result is ill-conditioned")
    for i, (name, value) in enumerate(model.feeds.items()):
        np.save(folder / f"feed_{i}.npy", value)
        case["feeds"][name] = f"feed_{i}.npy"
    (folder / "case.json").write_text(json.dumps(case | write_model(model, folder), indent=1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="gets a folder for each seed")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--patterns", nargs="*", choices=list(PATTERNS), metavar="NAME",
                        help="only graphs of what the planner fuses; all, or some of: "
                             + " ".join(PATTERNS))
    options = parser.parse_args()
    tf.disable_eager_execution()
    tf.logging.set_verbosity(tf.logging.ERROR)
    names = options.patterns or list(PATTERNS)

    for seed in range(options.seed, options.seed + options.count):
        def make_graph(dtype, is_model):
            if options.patterns is None and seed % 4:
                return RandomGraph(seed, dtype, is_model)
            return PatternGraph(seed, dtype, is_model, names)
        folder = options.out / str(seed)
        shutil.rmtree(folder, ignore_errors=True)
        try:
            write_case(folder, make_graph)
        # TensorFlow refuses some graphs, or has no gradient or kernel for them.
        except (Unusable, ValueError, LookupError, tf.errors.OpError) as error:
            shutil.rmtree(folder, ignore_errors=True)
            print(f"skipped {seed}: {type(error).__name__}: {' '.join(str(error).split())[:200]}",
                  flush=True)


if __name__ == "__main__":
    main()
