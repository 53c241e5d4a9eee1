"""kiln.load(): a model file that runs on NumPy arrays, without TensorFlow."""
from __future__ import annotations

import dataclasses
import os
from typing import Any, Mapping, Sequence, overload

import numpy as np

from . import _native, _tensors
from ._errors import Error, ErrorCode
from ._library import Handle, library

_DEFAULT_SIGNATURES = ("serving_default", "__call__")


@dataclasses.dataclass(frozen=True)
class TensorInfo:
    """One of a model's inputs or outputs."""

    name: str  # The tensor's name in the graph.
    dtype: Any  # NumPy's; `object` for strings; None if NumPy has no such type.
    shape: tuple[int | None, ...] | None  # None stands for a size, or a rank, that is open.


def _as_array(value: Any, dtype: Any, name: str) -> Any:
    """The value itself, if it is an array of that dtype; else a copy, unless that mangles it."""
    if dtype == object:
        return np.asarray(value, dtype=object)
    array = np.asarray(value)
    if array.dtype == dtype:
        return array
    both_are_integers = array.dtype.kind in "iu" and dtype.kind in "iu"
    if both_are_integers or array.size == 0 or np.can_cast(array.dtype, dtype, "same_kind"):
        converted = array.astype(dtype)
        if not both_are_integers or np.array_equal(converted, array):
            return converted
    raise Error(ErrorCode.INVALID_ARGUMENT,
                f"{name!r} takes {dtype}, which cannot hold these {array.dtype} values")


class Model:
    """What load() returns. Threads may call it side by side, as a run releases the GIL."""

    signatures: list[str]  # The names of a SavedModel's signatures.
    inputs: dict[str, TensorInfo]  # The signature's; without one, as `kiln inspect` finds them.
    outputs: dict[str, TensorInfo]
    checkpoint: str | None  # The checkpoint that was restored.

    def __init__(self, path: str | os.PathLike[str], *, signature: str | None = None,
                 checkpoint: str | os.PathLike[str] | None = None, tags: Sequence[str] = (),
                 assets_folder: str | os.PathLike[str] | None = None, threads: int = 0,
                 memory_limit: int = 0) -> None:
        kiln = library()
        options = Handle("import_options", kiln.import_options_create())
        for tag in [tags] if isinstance(tags, str) else tags:
            kiln.import_options_add_tag(options, tag.encode())
        if assets_folder is not None:
            kiln.import_options_set_assets_folder(options, os.fsencode(assets_folder))
        self._path, self._graph = os.fspath(path), _native.Graph()
        here = _native.file_and_line()
        self._model = Handle("model",
                             kiln.import_model(self._graph, os.fsencode(path), options, *here))
        kiln.graph_finalize(self._graph, *here)
        self._session = _native.Session(self._graph, threads, memory_limit, allow_file_ops=False)
        self._feeds: dict[str, tuple[str, int]] = {}
        self._find_endpoints(signature)
        self._restore(checkpoint)

    def _find_endpoints(self, signature: str | None) -> None:
        kiln, model = library(), self._model
        self.signatures = kiln.take_names(kiln.model_signatures(model))
        if signature is None:
            usual = [name for name in _DEFAULT_SIGNATURES if name in self.signatures]
            only = self.signatures if len(self.signatures) == 1 else []
            signature = next(iter(usual + only), None)

        def find(list_keys: Any, tensor_of: Any, guess: Any) -> dict[str, TensorInfo]:
            if signature is None:
                return {name[:-2] if name.endswith(":0") else name: self._describe(name)
                        for name in kiln.take_names(guess(model))}
            chosen = signature.encode()
            return {key: self._describe(kiln.take_text(tensor_of(model, chosen, key.encode())))
                    for key in kiln.take_names(list_keys(model, chosen))}

        self.inputs = find(kiln.model_inputs, kiln.model_input, kiln.model_likely_inputs)
        self.outputs = find(kiln.model_outputs, kiln.model_output, kiln.model_likely_outputs)

    def _describe(self, tensor: str) -> TensorInfo:
        dtype, shape = self._graph.describe(tensor)
        try:
            return TensorInfo(tensor, _tensors.numpy_dtype(dtype), shape)
        except Error:  # Only a run that uses this tensor need fail.
            return TensorInfo(tensor, None, shape)

    def _restore(self, checkpoint: str | os.PathLike[str] | None) -> None:
        kiln = library()
        if checkpoint is not None:
            self.checkpoint = os.fspath(checkpoint)
            saver = Handle("saver", kiln.model_saver(self._model))
            kiln.saver_restore(saver, self._session, os.fsencode(checkpoint))
        else:
            self.checkpoint = kiln.take_text(kiln.model_checkpoint(self._model)) or None
            if self.checkpoint:
                kiln.model_restore(self._model, self._session)
                return
        kiln.model_run_init_op(self._model, self._session)

    def __call__(self, *value: Any, **named: Any) -> dict[str, Any]:
        """Returns all of `outputs`. Takes the inputs by name, as a dict, or the only one alone."""
        if len(value) == 1 and isinstance(value[0], Mapping):
            named = {**value[0], **named}
        elif len(value) == 1 and len(self.inputs) == 1 and not named:
            named = dict(zip(self.inputs, value))
        elif value:
            raise TypeError(f"name the inputs of {self._path}, which are {list(self.inputs)}")
        if not self.outputs:
            raise Error(ErrorCode.NOT_FOUND,
                        f"{self._path} has no clear outputs; name the tensors to run()")
        return dict(zip(self.outputs, self.run(list(self.outputs), named)))

    @overload
    def run(self, fetches: str, feeds: Mapping[str, Any] | None = None, *,
            timeout_in_ms: int = 0) -> Any: ...

    @overload
    def run(self, fetches: list[str] | tuple[str, ...], feeds: Mapping[str, Any] | None = None, *,
            timeout_in_ms: int = 0) -> list[Any]: ...

    def run(self, fetches: str | Sequence[str], feeds: Mapping[str, Any] | None = None, *,
            timeout_in_ms: int = 0) -> Any:
        """The value of one tensor, or a list for several.

        A name is a key of `inputs` or `outputs`, or else that of any tensor in the file.
        """
        if isinstance(fetches, str):
            return self.run([fetches], feeds, timeout_in_ms=timeout_in_ms)[0]
        fed = [self._feed(name, value) for name, value in (feeds or {}).items()]
        tensors = [self._tensor(name, self.outputs, "outputs") for name in fetches]
        try:
            return self._session.run(fed, tensors, timeout_in_ms=timeout_in_ms)
        except Error as error:
            if self.checkpoint or "uninitialized" not in error.message:
                raise
            raise Error(error.code, f"{error}\n{self._path} has no checkpoint beside it; give "
                                    "kiln.load() one as `checkpoint`.") from None

    def _tensor(self, name: str, known: Mapping[str, TensorInfo], role: str) -> str:
        if name in known:
            return known[name].name
        try:
            return library().take_text(library().model_tensor(self._model, name.encode()))
        except Error as error:
            raise Error(error.code, f"{error} The model's {role} are {list(known)}.") from None

    def _feed(self, name: str, value: Any) -> _native.Feed:
        if name not in self._feeds:
            tensor = self._tensor(name, self.inputs, "inputs")
            self._feeds[name] = tensor, self._graph.describe(tensor)[0]
        tensor, dtype = self._feeds[name]
        return tensor, _as_array(value, _tensors.numpy_dtype(dtype), name), dtype

    def memory(self) -> int:
        """The bytes that the model's session holds."""
        return self._session.memory()

    def close(self) -> None:
        """Frees the session's memory now, and cancels the runs in progress."""
        self._session.close()

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<kiln.Model {self._path}: {list(self.inputs)} -> {list(self.outputs)}>"


def load(path: str | os.PathLike[str], *, signature: str | None = None,
         checkpoint: str | os.PathLike[str] | None = None, tags: Sequence[str] = (),
         assets_folder: str | os.PathLike[str] | None = None, threads: int = 0,
         memory_limit: int = 0) -> Model:
    """Loads a GraphDef, a .meta or a SavedModel, restores its weights and fills its tables.

    signature: the SavedModel's signature to use; by default "serving_default", or its only one.
    checkpoint: a prefix or a folder to restore, in place of the model's own.
    tags: those of the graph to take from a SavedModel that has several.
    assets_folder: where its vocabularies are. The model reads nothing outside that, or its own
        folder, and writes nothing.
    threads, memory_limit: for its session. 0 means all cores, and what the machine has.
    """
    return Model(path, signature=signature, checkpoint=checkpoint, tags=tags,
                 assets_folder=assets_folder, threads=threads, memory_limit=memory_limit)
