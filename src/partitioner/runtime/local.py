"""A scheduler and a worker for each device on this computer, on loopback only.

Workers are plain child processes, so a script needs no `if __name__ == "__main__"`.
"""

import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from distributed import Client, LocalCluster

from partitioner.runtime.faults import PipelineError

LOOPBACK = "127.0.0.1"
_STARTING_SECONDS = 120


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@contextmanager
def local_client(devices: Sequence[str], busy_devices: int) -> Iterator[Client]:
    """The cores are shared out among `busy_devices` workers."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        # With no host, Dask would look up a route to a public address to choose one.
        cluster: Any = LocalCluster(  # type: ignore[no-untyped-call]
            n_workers=0,
            host=LOOPBACK,
            protocol="tcp",
            scheduler_port=0,
            dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
        stack.enter_context(cluster)
        client: Any = stack.enter_context(Client(cluster, set_as_default=False))  # type: ignore[no-untyped-call]
        threads = str(max(1, usable_cores() // busy_devices))
        workers = {}
        for index, device in enumerate(devices):
            arguments = [cluster.scheduler_address, device, threads, folder]
            log = Path(folder, f"{index}.log")
            workers[device] = (stack.enter_context(_worker_process(arguments, log)), log)
        deadline = time.monotonic() + _STARTING_SECONDS
        while len(client.nthreads()) < len(devices):
            for device, (process, log) in workers.items():
                if process.poll() is not None or time.monotonic() > deadline:
                    said = log.read_text(errors="replace")[-2000:]
                    raise PipelineError(
                        f"the local worker {device!r} did not start. {said}", device
                    )
            time.sleep(0.05)
        yield client


@contextmanager
def _worker_process(arguments: list[str], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    # The child must find this copy of the package, and nothing from the current folder.
    paths = os.pathsep.join(path for path in sys.path[1:] if path)
    home = Path(__file__).parents[2]
    environment = {**os.environ, "PYTHONPATH": f"{paths}{os.pathsep}{home}"}
    with (
        log.open("wb") as output,
        subprocess.Popen(
            [sys.executable, "-P", "-m", "partitioner.runtime.local_worker", *arguments],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=environment,
            start_new_session=True,  # Ctrl-C is for the script, which then closes its workers
        ) as process,
    ):
        try:
            yield process
        finally:
            process.kill()
