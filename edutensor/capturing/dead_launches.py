"""Pass 1. A launch is dead if nothing ever reads what it writes.

Go backward, keeping the set of buffers that are still wanted. At the end those are the ones that
the caller can see, and each launch that stays adds the ones that it reads.
"""

from edutensor.capturing.program import Program


def drop_dead_launches(program: Program) -> Program:
    wanted = {n for n, buffer in enumerate(program.buffers) if buffer.role != "temporary"}
    kept = []
    for launch in reversed(program.launches):
        # A host step may raise, and an unused draw still moves the random stream on.
        if launch.kernel == "host" or any(out.buffer in wanted for out in launch.outs):
            wanted.update(ref.buffer for ref in launch.reads)
            kept.append(launch)
    return program._replace(launches=tuple(reversed(kept)))
