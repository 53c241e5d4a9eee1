"""Runs the two classifier training workloads in PyTorch (eager, channels-last, fused Adam)."""
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

import check
from arrays import load_arrays
from case import Case, Step

FILE = "variables.npz"
# TensorFlow's names for the weights and the bias of each layer that has them.
VARIABLES = {"train_mlp": ["fc1/w", "fc1/b", "fc2/w", "fc2/b", "fc3/w", "fc3/b"],
             "train_cnn": ["w0", "b0", "w1", "b1", "fc1/w", "fc1/b", "fc2/w", "fc2/b"]}
# For each rank, where TensorFlow keeps each of PyTorch's axes.
AXES = {1: (0,), 2: (1, 0), 4: (3, 2, 0, 1)}


def convert(folder: Path, case: Case) -> None:
    import tensorflow as tf  # The process that is timed should not hold it.
    reader = tf.train.load_checkpoint(str(case.variables(folder)))
    np.savez(folder / FILE, **{name: reader.get_tensor(name)
                               for name in reader.get_variable_to_shape_map()})


def build(name: str) -> Any:
    if name == "train_mlp":
        return nn.Sequential(nn.Linear(784, 256), nn.ReLU(True), nn.Linear(256, 128),
                             nn.ReLU(True), nn.Linear(128, 10))
    features = nn.Sequential(nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(True), nn.MaxPool2d(2),
                             nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(True), nn.MaxPool2d(2))
    # Flattening with the channels last matches TensorFlow, and copies nothing.
    features.register_forward_hook(lambda module, inputs, output: output.permute(0, 2, 3, 1))
    model = nn.Sequential(features, nn.Flatten(), nn.Linear(7 * 7 * 64, 128), nn.ReLU(True),
                          nn.Linear(128, 10))
    return model.to(memory_format=torch.channels_last)


def load(name: str, folder: Path, case: Case, threads: int) -> Step:
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    x, y = map(torch.from_numpy, load_arrays(case.feeds, folder))
    x = x.permute(0, 3, 1, 2) if x.ndim == 4 else x
    model = build(name)
    with np.load(folder / FILE) as variables, torch.no_grad():
        for parameter, variable in zip(model.parameters(), VARIABLES[name], strict=True):
            parameter.copy_(torch.from_numpy(variables[variable]).permute(AXES[parameter.ndim]))
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()

    step()
    loss = nn.functional.cross_entropy(model(x), y).detach().numpy()
    moments = [optimizer.state[each]["exp_avg"].numpy().transpose(np.argsort(AXES[each.ndim]))
               for each in model.parameters()]
    check.compare([loss, *moments], case, folder)
    return step
