"""One plan's stages on their workers, as the script sees them."""

import asyncio
import queue
import time
import uuid
from collections import defaultdict
from collections.abc import Coroutine, Iterable
from functools import partial
from typing import Any

from partitioner.onnx.bundle import Bundle
from partitioner.onnx.manifest import Manifest
from partitioner.onnx.sessions import Providers
from partitioner.runtime.actors import StageActor
from partitioner.runtime.cluster import Cluster, Remote
from partitioner.runtime.faults import PipelineError, lost
from partitioner.runtime.link import Link
from partitioner.runtime.messages import START, Failure, Parcel, StageSpec, Status, Tensors

_POLL_SECONDS = 0.25

News = tuple[float, Parcel | Failure | PipelineError]


class Deployment:
    """Frames go in by `send`. Results and faults come out of `news`, with their time of arrival."""

    def __init__(
        self, cluster: Cluster, bundle: Bundle, in_flight: int, providers: Providers
    ) -> None:
        self._cluster, self.manifest = cluster, bundle._manifest
        self.news: queue.Queue[News] = queue.Queue()
        self.statuses: dict[str, Status] = {}
        self.links_out: defaultdict[str, Link] = defaultdict(Link)
        self.links_in: defaultdict[str, Link] = defaultdict(Link)
        self._stages: list[Remote] = []
        self._running: set[Any] = set()
        self._feeds = _destinations(self.manifest, None)
        try:
            self._install(bundle, _specs(self.manifest, in_flight), providers)
        except BaseException:
            self.close()
            raise
        self._first_on = {remote.device: remote for remote in reversed(self._stages)}
        for remote in self._first_on.values():
            self._start(self._listen(remote))

    def _install(self, bundle: Bundle, specs: list[StageSpec], providers: Providers) -> None:
        cluster, name = self._cluster, uuid.uuid4().hex
        workers = cluster.find(dict.fromkeys(spec.device for spec in specs))
        for spec in specs:
            self._stages.append(
                cluster.create(spec.device, workers[spec.device], StageActor, name, spec)
            )
        # All files first: loading a model can keep a worker from answering for a while.
        for stage, remote in zip(bundle.stages, self._stages, strict=True):
            for file in filter(None, (stage.file, stage.weights)):
                cluster.wait(cluster.upload(remote, bundle.path / file))
        for spec, stage, remote in zip(specs, bundle.stages, self._stages, strict=True):
            peers = {i: (self._stages[i].device, self._stages[i].address) for i in spec.sends}
            cluster.wait(cluster.long_call(remote, "load", stage.file, providers, peers))

    def send(self, frame: int, floor: int, inputs: Tensors) -> None:
        inputs = {**inputs, START: None}
        for stage, names in self._feeds.items():
            remote, parcel = (
                self._stages[stage],
                Parcel(frame, floor, {x: inputs[x] for x in names}),
            )
            self._start(self._feed(remote, parcel))

    def refresh(self) -> None:
        """Bring `statuses` up to date, for the workers that still answer."""

        async def asking() -> None:
            calls = (asyncio.wait_for(self._ask(r, 0), 2) for r in self._first_on.values())
            await asyncio.gather(*calls, return_exceptions=True)

        self._cluster.wait(asking())

    @property
    def stage_runs(self) -> int:
        return sum(status.runs for status in list(self.statuses.values()))

    def stall(self, seconds: float) -> PipelineError:
        """Who is to blame when every worker answers, and yet nothing moves."""
        for device, status in list(self.statuses.items()):
            if status.running is not None:
                return lost(device, f"stage {status.running + 1} has run for over {seconds:.3g} s")
            if status.sending_to is not None:
                return lost(status.sending_to, f"{device!r} has not reached it for {seconds:.3g} s")
        return PipelineError(f"no stage has finished a frame for {seconds:.3g} s")

    def close(self) -> None:
        for running in list(self._running):
            running.cancel()
        stages, self._stages = self._stages, []
        self._cluster.dismiss(stages)

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        running = self._cluster.start(work)
        self._running.add(running)
        running.add_done_callback(self._finished)

    def _finished(self, running: Any) -> None:
        self._running.discard(running)
        if not running.cancelled() and (error := running.exception()):
            fault = error if isinstance(error, PipelineError) else PipelineError(repr(error))
            self.news.put((time.perf_counter(), fault))

    async def _feed(self, remote: Remote, parcel: Parcel) -> None:
        await self.links_out[remote.device].send(partial(self._cluster.call, remote, "put"), parcel)

    async def _listen(self, remote: Remote) -> None:
        """The answers bring results back, and show that the worker is alive."""
        while True:
            await self._ask(remote, min(_POLL_SECONDS, self._cluster.timeout / 4))

    async def _ask(self, remote: Remote, wait: float) -> None:
        asked = time.perf_counter()
        status: Status = await self._cluster.call(remote, "status", wait)
        now = time.perf_counter()
        for parcel in status.results:
            travelled = (now - asked - status.waited) / len(status.results)
            self.links_in[remote.device].count(parcel.frame, travelled)
        items: Iterable[Parcel | Failure] = (*status.results, *status.failures)
        status.results, status.failures = [], []
        self.statuses[remote.device] = status
        for item in items:
            self.news.put((now, item))


def _specs(manifest: Manifest, in_flight: int) -> list[StageSpec]:
    return [
        StageSpec(
            index=index,
            device=stage.device,
            inputs=stage.inputs or (START,),
            outputs=stage.outputs,
            results=tuple(name for name in stage.outputs if name in manifest.outputs),
            sends=_destinations(manifest, index),
            lag=in_flight * index / len(manifest.stages),
        )
        for index, stage in enumerate(manifest.stages)
    ]


def _destinations(manifest: Manifest, sender: int | None) -> dict[int, tuple[str, ...]]:
    """What a stage, or the script, sends where. A tensor goes to each other device once."""
    stages = manifest.stages
    here = None if sender is None else stages[sender].device
    made = {*manifest.origin.input_shapes, START} if sender is None else set(stages[sender].outputs)
    sends: defaultdict[int, list[str]] = defaultdict(list)
    delivered = set()
    for index, stage in enumerate(stages):
        for name in stage.inputs or (START,):
            if name in made and stage.device != here and (name, stage.device) not in delivered:
                delivered.add((name, stage.device))
                sends[index].append(name)
    return {index: tuple(names) for index, names in sends.items()}
