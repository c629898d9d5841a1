"""What the script and the workers tell each other. Frames go by a serial that never repeats."""

from dataclasses import dataclass, field
from typing import Any

Tensors = dict[str, Any]

START = ""  # no tensor has this name; it starts a stage that has no inputs


@dataclass(frozen=True)
class Parcel:
    """Tensors of one frame. Frames before `floor` are done or given up, and can be forgotten."""

    frame: int
    floor: int
    tensors: Tensors


@dataclass(frozen=True)
class StageSpec:
    """`sends` gives the tensors for the first stage that needs them on each other device."""

    index: int
    device: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    results: tuple[str, ...]  # the model's outputs among them
    sends: dict[int, tuple[str, ...]]
    lag: float  # how many frames this stage should run behind the first


@dataclass(frozen=True)
class Failure:
    """A stage raised on a frame or, if `peer` is set, could not reach that device."""

    frame: int
    stage: int
    message: str
    peer: str | None = None


@dataclass
class Status:
    """A device's news since it was last asked, and its running totals."""

    results: list[Parcel] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    waited: float = 0.0
    runs: int = 0
    running: int | None = None
    sending_to: str | None = None
    stage_seconds: dict[int, float] = field(default_factory=dict)
    link_seconds: dict[str, float] = field(default_factory=dict)
    processor_seconds: float = 0.0
