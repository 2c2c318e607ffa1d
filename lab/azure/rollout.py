"""How AKS brings a pool's machines to what the pool says."""

from .operations import Operation
from .state import Datacenter, Machine, Pool


def remove(
    datacenter: Datacenter, pool: Pool, machines: list[Machine], operation: Operation, drain: bool = True
) -> None:
    for machine in list(machines):
        if drain:
            datacenter.drain(pool, machine, operation)
        datacenter.destroy(machine)
        pool.machines.remove(machine)


def _reimage(datacenter: Datacenter, pool: Pool, operation: Operation) -> None:
    outdated = pool.outdated
    surge = [pool.new_machine()] if pool.surge else []
    try:
        datacenter.start(pool, surge)
        for machine in outdated:
            operation.pause(0)
            datacenter.drain(pool, machine, operation)
            datacenter.destroy(machine)
            machine.image, machine.needs_reimage = pool.image, False
            datacenter.start(pool, [machine])
            # One of Azure's minutes is a second here.
            operation.pause(pool.properties["upgradeSettings"].get("nodeSoakDurationInMinutes", 0))
        for machine in surge:
            datacenter.drain(pool, machine, operation)
    finally:
        remove(datacenter, pool, surge, operation, drain=False)


def scale(datacenter: Datacenter, pool: Pool, operation: Operation) -> None:
    remove(datacenter, pool, pool.machines[pool.count :], operation)
    datacenter.start(pool, [pool.new_machine() for _ in range(pool.count - len(pool.machines))])


def reconcile(datacenter: Datacenter, pool: Pool, operation: Operation) -> None:
    datacenter.relabel(pool)
    scale(datacenter, pool, operation)
    if pool.outdated:
        _reimage(datacenter, pool, operation)
