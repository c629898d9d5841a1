"""Split YOLOv2 across a camera and two boxes, for the most frames per second."""

import partitioner as pt

model = pt.zoo.load("yolov2")
network = pt.Network(
    [
        pt.Device("camera", "8 GFLOPS", memory="512 MiB"),
        pt.Device("gateway", "20 GFLOPS"),
        pt.Device("box", "40 GFLOPS"),
    ],
    bandwidth="200 Mbit/s",
    links=[pt.Link(("gateway", "box"), "1 Gbit/s")],
)

plan = pt.solve(model, network, source="camera")
print(plan)
