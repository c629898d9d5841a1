"""What can go wrong while a plan runs."""

from partitioner.errors import PartitionerError


class PipelineError(PartitionerError):
    """A deployment failed. `frame` is the first frame not delivered, from 0 in its `map`."""

    def __init__(self, message: str, device: str | None = None, frame: int | None = None) -> None:
        super().__init__(message)
        self.device, self.frame = device, frame


class WorkerLostError(PipelineError):
    """The worker for `device` is missing, has died or does not answer."""


def lost(device: str, cause: str) -> WorkerLostError:
    return WorkerLostError(f"lost the worker for device {device!r}: {cause}", device)
