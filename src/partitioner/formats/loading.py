"""The `load_*` functions, which choose a reader by the file's extension."""

from pathlib import Path

from partitioner.errors import InputError, located
from partitioner.formats import documents, files, plans
from partitioner.formats.files import FilePath
from partitioner.model import Model
from partitioner.network import Network
from partitioner.plan import Plan


def load_model(path: FilePath) -> Model:
    """Read a model from a `.json` file."""
    file = files.as_path(path)
    with located(file):
        _extension(file, "model", ".json")
        return documents.model_from_dict(files.read_json(file))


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
