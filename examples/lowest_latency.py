"""Answer one frame sooner by running GoogLeNet's branches on several devices at once."""

import partitioner as pt

model = pt.zoo.load("googlenet")
network = pt.Network.uniform(4, "10 GFLOPS", "1 Gbit/s")
ends = {"source": "d0", "sink": "d0"}

print(pt.solve(model, network, method="branch_allocation", **ends), end="\n\n")

for method in ("single_split", "min_cut", "branch_allocation", "auto"):
    plan = pt.solve(model, network, objective="latency", method=method, **ends)
    print(f"{method:18} {plan.latency * 1000:4.0f} ms  {plan.speedup:.2f}× one device")
print(f"No plan can take less than {plan.lower_bound * 1000:.0f} ms.")
