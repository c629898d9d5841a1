"""From an ONNX file to stage files: import, measure, solve, export and verify.

Usage: python onnx_to_stages.py [MODEL.onnx]. Needs the `onnx` extra.
"""

import sys
from importlib.resources import files

import partitioner as pt

# With no file given, take a small SqueezeNet that comes with the onnx package.
sample = files("onnx") / "backend/test/data/light/light_squeezenet.onnx"
path = sys.argv[1] if len(sys.argv) > 1 else str(sample)

model = pt.onnx.profile(path, kind="like-this-one", threads=1)
network = pt.Network.uniform(3, None, "1 Gbit/s", kind="like-this-one")
plan = pt.solve(model, network)
print(plan, end="\n\n")

bundle = pt.onnx.export(plan, path, "stages")
print(bundle)
print(bundle.verify())
