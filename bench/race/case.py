"""A workload on disk: its model, its inputs, and the results that TensorFlow gave.

A workload of your own, for `race.py --folder`, is a folder with a case.json such as

    {"model": "model.meta", "checkpoint": "model", "tolerance": 0.001,
     "feeds": {"image:0": "image.npy"}, "fetches": {"logits:0": "logits.npy"}}

`model` is a binary GraphDef, or a .meta file whose variables are under the prefix `checkpoint`.
`feeds` and `fetches` give each tensor's .npy file: an input, or the result to expect. `checkpoint`
and `mismatch_share` may be left out, and other keys are ignored. Nothing is written to the folder.
"""
import dataclasses
import json
from pathlib import Path
from typing import Callable, Optional

Step = Callable[[], object]  # What is timed: one whole run, from feeds to fetches.


@dataclasses.dataclass
class Case:
    """Files are named relative to the workload's folder, and tensors as in the model."""

    model: str
    feeds: dict[str, str]  # Each tensor's .npy file.
    fetches: list[str]
    targets: list[str]  # The training step, if there is one.
    expected: dict[str, str]  # The .npy file of each tensor to check, after one training step.
    tolerance: float  # Relative to each value plus the root mean square of all.
    mismatch_share: float = 0  # The share of values that may be further off.
    checkpoint: Optional[str] = None  # By default, a .meta file's variables lie beside it.

    def save(self, folder: Path) -> None:
        (folder / "workload.json").write_text(json.dumps(dataclasses.asdict(self), indent=1))

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / "workload.json").exists()

    @staticmethod
    def load(folder: Path) -> "Case":
        return Case(**json.loads((folder / "workload.json").read_text()))

    @staticmethod
    def from_user_folder(source: Path) -> "Case":
        """Its files have absolute names, so that it can be saved in any folder."""
        def located(file: str) -> str:
            return str((source / file).resolve(strict=True))
        given = json.loads((source / "case.json").read_text())
        if "train" in given:
            raise ValueError("a folder cannot hold a training workload")
        if not given["fetches"]:
            raise ValueError("it has no fetches to check")
        prefix = given.get("checkpoint")
        return Case(model=located(given["model"]),
                    feeds={tensor: located(file) for tensor, file in given["feeds"].items()},
                    fetches=list(given["fetches"]),
                    targets=[],
                    expected={tensor: located(file) for tensor, file in given["fetches"].items()},
                    tolerance=float(given["tolerance"]),
                    mismatch_share=float(given.get("mismatch_share", 0)),
                    checkpoint=str(source.resolve() / prefix) if prefix else None)

    def variables(self, folder: Path) -> Optional[Path]:
        """The checkpoint's prefix; None for a frozen graph."""
        if not self.model.endswith(".meta"):
            return None
        return folder / (self.checkpoint or self.model.removesuffix(".meta"))

    def kiln_arguments(self, folder: Path, variables: Optional[Path] = None) -> list[str]:
        """The model, its variables and its feeds, as `kiln run` and `kiln bench` take them."""
        feeds = [f"{tensor}={folder / file}" for tensor, file in self.feeds.items()]
        variables = variables or self.variables(folder)
        restore = ["--checkpoint", str(variables)] if variables else []
        return [str(folder / self.model), *restore, *flags("--feed", feeds)]


def flags(name: str, values: list[str]) -> list[str]:
    return [word for value in values for word in (name, value)]
