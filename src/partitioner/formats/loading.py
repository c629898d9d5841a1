"""The `load_*` functions, which choose a reader by the file's extension."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from partitioner.errors import InputError, located
from partitioner.formats import documents, files, plans
from partitioner.formats.files import FilePath
from partitioner.model import Model
from partitioner.network import Network
from partitioner.plan import Plan

if TYPE_CHECKING:
    from onnx import ModelProto


def load_model(
    path: FilePath | ModelProto,
    *,
    input_shapes: Mapping[str, Iterable[int]] | None = None,
    sample_inputs: Mapping[str, ArrayLike] | None = None,
) -> Model:
    """Read a model from a `.onnx` or `.json` file, or from an `onnx.ModelProto`.

    For ONNX, an open first axis counts as 1, and `input_shapes` fixes any other. `sample_inputs`
    does too, and is needed where sizes depend on the data.
    """
    if type(path).__name__ != "ModelProto":  # by name, since onnx may not be installed
        file = files.as_path(path)
        with located(file):
            files.refuse_checkpoint(file)
            if _extension(file, "model", ".onnx", ".json") != ".onnx":
                if input_shapes is not None or sample_inputs is not None:
                    raise InputError("input_shapes and sample_inputs are only for ONNX models")
                return documents.model_from_dict(files.read_json(file))
    from partitioner.onnx.importing import import_model

    return import_model(path, input_shapes, sample_inputs).model


def load_network(path: FilePath) -> Network:
    """Read a network from a `.json` file."""
    file = files.as_path(path)
    with located(file):
        _extension(file, "network", ".json")
        return documents.network_from_dict(files.read_json(file))


def load_plan(path: FilePath) -> Plan:
    """Read a saved plan, with its model and network, from a `.json` file."""
    file = files.as_path(path)
    with located(file):
        _extension(file, "plan", ".json")
        return plans.plan_from_dict(files.read_json(file))


def _extension(file: Path, what: str, *known: str) -> str:
    extension = file.suffix.lower()
    if extension not in known:
        raise InputError(
            f"cannot read a {what} from a file with the extension {extension!r}; "
            f"use {' or '.join(known)}"
        )
    return extension
