"""The checks of the project "Train on several devices". Each takes the project's folder."""

from edutensor.projects.parallel.check_collectives import (
    flattening,
    ring,
    ring_sums,
    sharing_out,
    star,
)
from edutensor.projects.parallel.check_data_parallel import (
    bucketing,
    data_parallelism,
    overlap,
    training,
)
from edutensor.projects.parallel.check_model_parallel import (
    pipeline,
    sharded_optimizer,
    split_layer,
)
from edutensor.projects.parallel.cluster import cluster, problem, seconds
from edutensor.projects.parallel.harness import stages

__all__ = [
    "STAGES",
    "bucketing",
    "cluster",
    "data_parallelism",
    "flattening",
    "load",
    "overlap",
    "pipeline",
    "problem",
    "ring",
    "ring_sums",
    "seconds",
    "sharded_optimizer",
    "sharing_out",
    "split_layer",
    "star",
    "training",
]

STAGES, load = stages.checks, stages.load
