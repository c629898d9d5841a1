"""Run a plan, and see measured figures beside predicted ones. Needs the `run` extra.

Usage: python run_pipeline.py [MODEL.onnx [SCHEDULER]]
With a scheduler's address it measures and uses its workers; without, two workers on this computer.
"""

import os
import sys
from importlib.resources import files
from itertools import repeat

import numpy as np
from distributed import Client

import partitioner as pt

sample = files("onnx") / "backend/test/data/light/light_resnet50.onnx"
path = sys.argv[1] if len(sys.argv) > 1 else str(sample)
client = Client(sys.argv[2]) if len(sys.argv) > 2 else None

if client:
    model, network = pt.runtime.measure(client, path)
else:
    model = pt.onnx.profile(path, kind="local", threads=max(1, os.cpu_count() // 2), runs=5)
    network = pt.Network.uniform(2, None, "10 Gbit/s", kind="local")
plan = pt.solve(model, network)
print(plan, end="\n\n")

shapes, types = model.origin.input_shapes, model.origin.input_types
frame = {name: np.ones(shape, types[name]) for name, shape in shapes.items()}
with pt.runtime.Pipeline(plan, path, client) as pipeline:
    for _outputs in pipeline.map(repeat(frame, 60)):
        pass  # a dictionary of arrays for each frame, in order
    print(pipeline.report())
