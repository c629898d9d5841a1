"""The Dask actors. `async` methods run on the worker's event loop, and the rest in a thread."""

import asyncio
import tempfile
import weakref
from pathlib import Path
from typing import Any

from distributed import Actor, get_worker

from partitioner.onnx import sessions
from partitioner.onnx.sessions import Providers
from partitioner.runtime.device import DeviceRunner
from partitioner.runtime.messages import Parcel, StageSpec, Status

Address = tuple[str, str]  # a worker's address, and an actor's key there

# The stages of one deployment that share a device find each other here.
_RUNNERS: dict[tuple[str, str], DeviceRunner] = {}


class FileReceiver:
    """An actor with a folder of its own on the worker, so that no disk need be shared."""

    def __init__(self) -> None:
        worker = get_worker()
        self._loop: asyncio.AbstractEventLoop = worker.loop.asyncio_loop  # type: ignore[attr-defined]
        self._threads: int = worker.state.nthreads
        self._files = tempfile.TemporaryDirectory(
            prefix="partitioner-", dir=worker.local_directory, ignore_cleanup_errors=True
        )

    def append(self, name: str, chunk: bytes) -> None:
        with self._path(name).open("ab") as file:
            file.write(chunk)

    async def ping(self) -> None:
        """Answers even while another method is busy."""

    async def close(self) -> None:
        self._files.cleanup()

    def _path(self, name: str) -> Path:
        return Path(self._files.name, Path(name).name)


class StageActor(FileReceiver):
    def __init__(self, deployment: str, spec: StageSpec) -> None:
        super().__init__()
        self._key, self._spec = (deployment, spec.device), spec
        # If the script dies, Dask drops the actor, and the thread and weights must go with it.
        self._release = weakref.finalize(self, _release, self._key)

    def load(self, file: str, providers: Providers, peers: dict[int, tuple[str, Address]]) -> None:
        with sessions.blaming(f"cannot load stage {self._spec.index + 1}"):
            session = sessions.start(self._path(file), sessions.settings(self._threads), providers)
        if self._key not in _RUNNERS:
            _RUNNERS[self._key] = DeviceRunner(self._loop)
        runner = _RUNNERS[self._key]
        runner.add(self._spec, session)
        for stage, (device, address) in peers.items():
            runner.peers[stage] = (device, handle(StageActor, address))

    async def put(self, parcel: Parcel) -> None:
        _RUNNERS[self._key].receive(parcel)

    async def status(self, wait: float) -> Status:
        return await _RUNNERS[self._key].status(wait)

    async def close(self) -> None:
        self._release()
        await super().close()


def handle(kind: type, address: Address) -> Any:
    """A handle on another actor. On a worker, make it in a plain method: that binds it there."""
    return Actor(kind, *address)  # type: ignore[no-untyped-call]


def _release(key: tuple[str, str]) -> None:
    if runner := _RUNNERS.pop(key, None):
        runner.close()
