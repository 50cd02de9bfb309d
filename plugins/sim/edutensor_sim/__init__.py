"""A simulated accelerator for every laptop: `sim:0` and `sim:1`.

Its numbers are real and its times are not. Each device has memory of its own that can fill up and
fragment, and a queue whose times come from a cost model, so they are the same on every machine.
"""

from edutensor.plugin import Backend, Description, Plugin
from edutensor_sim.arena import Arena, Block
from edutensor_sim.clock import CostModel, SimQueue
from edutensor_sim.kernels import SimKernels

__all__ = ["Arena", "Block", "CostModel", "SimKernels", "SimQueue", "make_backend", "plugin"]


def make_backend(capacity: int = 2**30, costs: CostModel | None = None) -> Backend:
    """A new simulated device with `capacity` bytes, which the host pays for only as they fill."""
    queue = SimQueue(costs or CostModel())
    description = Description("Simulated accelerator", "simulated", capacity=capacity)
    return Backend(description, Arena(capacity, queue), SimKernels(queue), queue)


plugin = Plugin(contract=1, backends=lambda: [make_backend(), make_backend()])
