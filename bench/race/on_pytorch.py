"""Runs the two classifier training workloads in PyTorch (eager, channels-last, fused Adam)."""
from pathlib import Path

import numpy as np
import torch
from torch import nn

from case import Case, Step


def load(name: str, folder: Path, case: Case, threads: int) -> Step:
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    x, y = (torch.from_numpy(np.load(folder / file)) for file in case.feeds.values())
    if name == "train_mlp":
        model = nn.Sequential(nn.Linear(784, 256), nn.ReLU(True), nn.Linear(256, 128),
                              nn.ReLU(True), nn.Linear(128, 10))
    else:
        x = x.permute(0, 3, 1, 2)
        model = nn.Sequential(nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(True), nn.MaxPool2d(2),
                              nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(True), nn.MaxPool2d(2),
                              nn.Flatten(), nn.Linear(7 * 7 * 64, 128), nn.ReLU(True),
                              nn.Linear(128, 10))
        model = model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
    return step
