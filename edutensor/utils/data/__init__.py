"""A data set says what example `i` is. A sampler picks the order, and a loader makes batches."""

from edutensor import absent as _absent
from edutensor.utils.data.dataloader import DataLoader as DataLoader
from edutensor.utils.data.dataloader import default_collate as default_collate
from edutensor.utils.data.dataset import ConcatDataset as ConcatDataset
from edutensor.utils.data.dataset import Dataset as Dataset
from edutensor.utils.data.dataset import IterableDataset as IterableDataset
from edutensor.utils.data.dataset import Subset as Subset
from edutensor.utils.data.dataset import TensorDataset as TensorDataset
from edutensor.utils.data.dataset import random_split as random_split
from edutensor.utils.data.sampler import BatchSampler as BatchSampler
from edutensor.utils.data.sampler import RandomSampler as RandomSampler
from edutensor.utils.data.sampler import Sampler as Sampler
from edutensor.utils.data.sampler import SequentialSampler as SequentialSampler
from edutensor.utils.data.sampler import SubsetRandomSampler as SubsetRandomSampler
from edutensor.utils.data.sampler import WeightedRandomSampler as WeightedRandomSampler
from edutensor.utils.data.workers import get_worker_info as get_worker_info

_absent.export_imports(globals())
DistributedSampler = _absent.Part("utils.data.DistributedSampler")
