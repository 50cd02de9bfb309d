"""The checks of the project "Train on several devices". Each takes the project's folder."""

from edutensor import absent as _absent
from edutensor.projects.parallel.check_collectives import flattening as flattening
from edutensor.projects.parallel.check_collectives import ring as ring
from edutensor.projects.parallel.check_collectives import ring_sums as ring_sums
from edutensor.projects.parallel.check_collectives import sharing_out as sharing_out
from edutensor.projects.parallel.check_collectives import star as star
from edutensor.projects.parallel.check_data_parallel import bucketing as bucketing
from edutensor.projects.parallel.check_data_parallel import data_parallelism as data_parallelism
from edutensor.projects.parallel.check_data_parallel import overlap as overlap
from edutensor.projects.parallel.check_data_parallel import training as training
from edutensor.projects.parallel.check_model_parallel import pipeline as pipeline
from edutensor.projects.parallel.check_model_parallel import sharded_optimizer as sharded_optimizer
from edutensor.projects.parallel.check_model_parallel import split_layer as split_layer
from edutensor.projects.parallel.cluster import cluster as cluster
from edutensor.projects.parallel.cluster import problem as problem
from edutensor.projects.parallel.cluster import seconds as seconds
from edutensor.projects.parallel.harness import stages as _stages

STAGES, load, view = _stages.checks, _stages.load, _stages.view
_absent.export_imports(globals())
