"""A folder of stage files that stands without the original model."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import ModelProto

from partitioner.display.summary import Grid, Summary, counted, shorten
from partitioner.errors import InputError, PartitionerError, located
from partitioner.formats import files
from partitioner.formats.files import FilePath
from partitioner.layer import Origin
from partitioner.onnx import sessions
from partitioner.onnx.inputs import checked_frame, made_up_frame
from partitioner.onnx.manifest import FILE_NAME, Manifest, StageFile
from partitioner.onnx.sessions import Providers, Session
from partitioner.onnx.source import OnnxModel, Source, place_of
from partitioner.onnx.values import Array

_TOLERANCE = 1e-4
_HALF_TOLERANCE = 1e-2


@dataclass(frozen=True)
class Verification:
    """The largest difference from the whole model, as a share of the output's largest value.

    `error` is with onnxruntime's optimisations off, and must be tiny. `optimized_error` is with
    them on, where a cut can change which kernels run, and so how quantised values round.
    """

    error: float
    optimized_error: float


class Bundle:
    """The result of `export` or `load_bundle`."""

    def __init__(self, path: Path, manifest: Manifest, original: OnnxModel | None = None) -> None:
        self.path = path
        self._manifest, self._original = manifest, original
        self._started: tuple[object, list[Session]] = (None, [])

    @property
    def stages(self) -> tuple[StageFile, ...]:
        """Each stage's `file`, `weights`, `device`, `inputs` and `outputs`, in running order."""
        return self._manifest.stages

    def run(
        self,
        inputs: Mapping[str, ArrayLike],
        *,
        providers: Providers = None,
        threads: int | None = None,
        optimize: bool = True,
    ) -> dict[str, Array]:
        """Run the stages in turn in this process. Returns the model's outputs by name."""
        values = self._all_values(inputs, providers, threads, optimize)
        return {name: values[name] for name in self._manifest.outputs}

    def _all_values(
        self, inputs: object, providers: Providers, threads: int | None, optimize: bool
    ) -> dict[str, Array]:
        values = checked_frame(self._manifest.origin, inputs)
        settings = (repr(providers), threads, optimize)
        if self._started[0] != settings:
            self._started = (None, [])  # free the old weights first
            started = []
            for index, stage in enumerate(self.stages):
                with sessions.blaming(f"cannot load {self._describe(index)}"):
                    options = sessions.settings(threads, optimize)
                    started.append(sessions.start(self.path / stage.file, options, providers))
            self._started = (settings, started)
        for index, (stage, session) in enumerate(zip(self.stages, self._started[1], strict=True)):
            with sessions.blaming(f"{self._describe(index)} failed"):
                results = session.run(list(stage.outputs), {x: values[x] for x in stage.inputs})
            values.update(zip(stage.outputs, results, strict=True))
        return values

    def verify(
        self,
        model: OnnxModel | None = None,
        *,
        inputs: Mapping[str, ArrayLike] | None = None,
        providers: Providers = None,
    ) -> Verification:
        """Compare the stages with the whole model, and raise PartitionerError if they differ.

        `model` defaults to the one exported; a loaded bundle needs it. `inputs` default to seeded
        random data.
        """
        origin, whole = self._manifest.origin, self._original if model is None else model
        if whole is None:
            raise InputError("a loaded bundle needs the original to compare with: verify('m.onnx')")
        path = open_matching(whole, origin).path
        frame = checked_frame(origin, made_up_frame(origin) if inputs is None else inputs)
        names, errors = list(self._manifest.outputs), []
        for optimize in (False, True):
            self._started = (None, [])  # the files may have changed
            with sessions.blaming("the whole model failed; if on random data, pass real inputs"):
                given: Any = whole if isinstance(whole, ModelProto) else path
                options = sessions.settings(optimize=optimize)
                expected = sessions.start(given, options, providers).run(names, frame)
            found = self._all_values(frame, providers, None, optimize)
            # On a CPU, float16 runs as float32 between nodes and is rounded only at a cut.
            half = any(getattr(value, "dtype", None) == np.float16 for value in found.values())
            errors.append(0.0)
            for name, wanted in zip(names, expected, strict=True):
                error = _difference(found[name], wanted)
                if not optimize and error > (_HALF_TOLERANCE if half else _TOLERANCE):
                    raise PartitionerError(
                        f"the stages' output {name!r} differs from the whole model's, by "
                        f"{error:.3g} of its largest value"
                    )
                errors[-1] = max(errors[-1], error)
        return Verification(*errors)

    def _describe(self, index: int) -> str:
        stage = self.stages[index]
        return f"stage {index + 1} ({stage.file}, for device {stage.device!r})"

    def __repr__(self) -> str:
        rows = [
            (s.file, shorten(s.device), shorten(", ".join(s.inputs)), shorten(", ".join(s.outputs)))
            for s in self.stages
        ]
        title = f"Bundle of {counted(len(rows), 'stage')} in {self.path}"
        return Summary(
            title, [Grid(("file", "device", "inputs", "outputs"), "<<<<", rows)]
        ).as_text()


def load_bundle(path: FilePath) -> Bundle:
    """Open a bundle from its folder or its manifest.json."""
    folder = files.as_path(path).absolute()
    folder = folder.parent if folder.name == FILE_NAME else folder
    with located(folder / FILE_NAME):
        manifest = Manifest.from_dict(files.read_json(folder / FILE_NAME))
        for name in manifest.files:
            if not (folder / name).is_file():
                raise InputError(f"the file {name} is missing; copy the whole folder")
    return Bundle(folder, manifest)


def open_matching(model: OnnxModel, origin: Origin | None) -> Source:
    if origin is None:
        raise InputError(
            "this plan's model was not imported from ONNX; solve with pt.load_model('m.onnx')"
        )
    source = Source.open(model)
    with place_of(model):
        if source.fingerprint != origin.fingerprint:
            raise InputError(
                "it does not match the file that the plan was made from; pass that file, or "
                "import this one and solve again"
            )
    return source


def _difference(found: Any, wanted: Any) -> float:
    if isinstance(wanted, list):
        same_length = len(found) == len(wanted)
        return max(map(_difference, found, wanted), default=0.0) if same_length else np.inf
    if (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
        return np.inf
    found, wanted = found.astype(float), wanted.astype(float)
    finite = np.isfinite(wanted)
    if not np.array_equal(found[~finite], wanted[~finite], equal_nan=True):
        return np.inf
    worst = np.nan_to_num(np.abs(found[finite] - wanted[finite]), nan=np.inf).max(initial=0)
    return float(worst and worst / (np.abs(wanted[finite]).max() or 1.0))
