"""Solving again for the devices that are left."""

from collections.abc import Collection

from partitioner.api import solve
from partitioner.errors import InfeasibleError
from partitioner.network import Network
from partitioner.plan import Plan

_SECONDS = 2.0  # frames are waiting


def plan_without(plan: Plan, lost: Collection[str], connected: Collection[str]) -> Plan:
    """The plan's objective and limits hold. An end on a device that is gone becomes free."""
    network, options = plan.network, plan._options
    devices = [d for d in network.devices if d.name in connected and d.name not in lost]
    names = {device.name for device in devices}
    if not devices:
        raise InfeasibleError("no device is left")
    for layer, device in options.pin.items():
        if device not in names:
            raise InfeasibleError(f"layer {layer!r} is pinned to the lost device {device!r}")
    links = [link for link in network.links if names.issuperset(link.between)]
    return solve(
        plan.model,
        Network(
            devices, network.bandwidth, links=links, delay=network.delay, shared=network.shared
        ),
        objective=plan.objective,
        max_splits="auto" if options.max_splits is None else options.max_splits,
        reuse=options.reuse,
        source=plan.source if plan.source in names else None,
        sink=plan.sink if plan.sink in names else None,
        pin=options.pin,
        time_limit=_SECONDS,
        progress=False,
    )
