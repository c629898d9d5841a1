"""The ways to start that docs/deployment.md shows: Dask's own commands with TLS, and a notebook."""

import shutil
import socket
import subprocess

import nbformat
import onnx
import psutil
import pytest
from distributed import Client, Security
from nbclient import NotebookClient

import partitioner as pt
from tests.onnx_io.building import assert_same_outputs, chain, frame_for, plan_for, run_whole
from tests.runtime.commands import dask_processes

MAKE_KEY = "openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=partitioner"


def make_key(folder, name):
    key, certificate = str(folder / f"{name}.key"), str(folder / f"{name}.pem")
    command = [*MAKE_KEY.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    return key, certificate


def security(authority, key, certificate):
    own = {"tls_client_key": key, "tls_client_cert": certificate}
    return Security(tls_ca_file=authority, require_encryption=True, **own)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a key")
def test_a_plan_runs_over_tls_and_a_client_with_another_key_is_refused(tmp_path):
    key, certificate = make_key(tmp_path, "cluster")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"tls://127.0.0.1:{probe.getsockname()[1]}"
    flags = ["--tls-ca-file", certificate, "--tls-cert", certificate, "--tls-key", key]
    hosts = dict.fromkeys(["d0", "d1"], ("127.0.0.1", []))
    plan = plan_for(pt.load_model(chain(3)), lambda layer: layer % 2)
    with (
        dask_processes(address, hosts, tmp_path, [*flags, "--protocol", "tls"]) as processes,
        Client(address, security=security(certificate, key, certificate), timeout=60) as client,
    ):
        client.wait_for_workers(2, timeout=60)
        assert all(worker.startswith("tls://") for worker in client.nthreads())
        with pt.runtime.Pipeline(plan, chain(3), client) as pipeline:
            (outputs,) = pipeline.map([frame := frame_for(plan.model)])
        assert_same_outputs(outputs, run_whole(chain(3), frame))

        sockets = [each for x in processes for each in psutil.Process(x.pid).net_connections()]
        assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
        with pytest.raises(OSError, match=r"connect|TLS"):
            Client(address, security=security(certificate, *make_key(tmp_path, "other")), timeout=1)


def test_a_pipeline_works_across_the_cells_of_a_notebook(tmp_path):
    onnx.save(chain(2), tmp_path / "m.onnx")
    cells = [
        """import numpy, psutil, partitioner as pt
plan = pt.solve(pt.load_model("m.onnx"), pt.Network.uniform(2, 1, 1e9))
pipeline = pt.runtime.Pipeline(plan, "m.onnx")""",
        """list(pipeline.map([{"t0": numpy.ones((1, 8), "float32")}] * 5))
pipeline.report()""",
        "pipeline.close(); len(psutil.Process().children())",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()
    assert "Report on 5 frames" in notebook.cells[1].outputs[-1].data["text/html"]
    assert notebook.cells[2].outputs[-1].data["text/plain"] == "0"
