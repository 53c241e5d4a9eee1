"""A workload on disk: its model, its inputs, and the results that TensorFlow gave."""
import dataclasses
import json
from pathlib import Path
from typing import Callable

Step = Callable[[], object]  # What is timed: one whole run, from feeds to fetches.


@dataclasses.dataclass
class Case:
    """Files are named relative to the workload's folder, and tensors as in the model."""

    model: str
    feeds: dict[str, str]  # Each tensor's .npy file.
    fetches: list[str]
    targets: list[str]  # The training step, if there is one. Its variables lie beside the model.
    expected: dict[str, str]  # The .npy file of each tensor to check, after one training step.
    tolerance: float  # Relative to each value plus the root mean square of all.
    mismatch_share: float = 0  # The share of values that may be further off.

    def save(self, folder: Path) -> None:
        (folder / "workload.json").write_text(json.dumps(dataclasses.asdict(self), indent=1))

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / "workload.json").exists()

    @staticmethod
    def load(folder: Path) -> "Case":
        return Case(**json.loads((folder / "workload.json").read_text()))

    def kiln_arguments(self, folder: Path) -> list[str]:
        """The model and its feeds, as `kiln run` and `kiln bench` take them."""
        feeds = (f"{tensor}={folder / file}" for tensor, file in self.feeds.items())
        return [str(folder / self.model), *flags("--feed", list(feeds))]


def flags(name: str, values: list[str]) -> list[str]:
    return [word for value in values for word in (name, value)]
