# `make reference` writes this file from ops/table.py and public.py.
from edutensor import autograd as autograd
from edutensor import compat as compat
from edutensor import course as course
from edutensor import datasets as datasets
from edutensor import distributions as distributions
from edutensor import linalg as linalg
from edutensor import nn as nn
from edutensor import optim as optim
from edutensor import profiler as profiler
from edutensor import serialization as serialization
from edutensor import testing as testing
from edutensor import utils as utils
from edutensor import viz as viz
from edutensor import workitems as workitems
from edutensor.autograd.modes import enable_grad as enable_grad
from edutensor.autograd.modes import inference_mode as inference_mode
from edutensor.autograd.modes import is_grad_enabled as is_grad_enabled
from edutensor.autograd.modes import no_grad as no_grad
from edutensor.autograd.modes import set_grad_enabled as set_grad_enabled
from edutensor.capturing.captured import capture as capture
from edutensor.capturing.errors import CaptureError as CaptureError
from edutensor.capturing.errors import CaptureWarning as CaptureWarning
from edutensor.compat import accelerator as accelerator
from edutensor.compat import amp as amp
from edutensor.compat import backends as backends
from edutensor.compat import cuda as cuda
from edutensor.compat import random as random
from edutensor.compat.amp import GradScaler as GradScaler
from edutensor.compat.amp import autocast as autocast
from edutensor.compat.amp import get_autocast_dtype as get_autocast_dtype
from edutensor.compat.amp import is_autocast_enabled as is_autocast_enabled
from edutensor.compat.compiling import compile as compile
from edutensor.compat.hints import are_deterministic_algorithms_enabled as are_deterministic_algorithms_enabled
from edutensor.compat.hints import get_float32_matmul_precision as get_float32_matmul_precision
from edutensor.compat.hints import get_num_threads as get_num_threads
from edutensor.compat.hints import set_float32_matmul_precision as set_float32_matmul_precision
from edutensor.compat.hints import set_num_threads as set_num_threads
from edutensor.compat.hints import use_deterministic_algorithms as use_deterministic_algorithms
from edutensor.compat.hints import version as version
from edutensor.core.dtypes import bfloat16 as bfloat16
from edutensor.core.dtypes import float16 as float16
from edutensor.core.dtypes import float32 as float32
from edutensor.core.dtypes import float64 as float64
from edutensor.core.dtypes import int16 as int16
from edutensor.core.dtypes import int32 as int32
from edutensor.core.dtypes import int64 as int64
from edutensor.core.dtypes import int8 as int8
from edutensor.core.dtypes import uint8 as uint8
from edutensor.ops import Tensor as Tensor
from edutensor.ops import is_tensor as is_tensor
from edutensor.ops.arithmetic import add as add
from edutensor.ops.arithmetic import div as div
from edutensor.ops.arithmetic import mul as mul
from edutensor.ops.arithmetic import neg as neg
from edutensor.ops.arithmetic import sub as sub
from edutensor.ops.attributes import is_floating_point as is_floating_point
from edutensor.ops.attributes import numel as numel
from edutensor.ops.comparison import allclose as allclose
from edutensor.ops.comparison import bitwise_and as bitwise_and
from edutensor.ops.comparison import bitwise_not as bitwise_not
from edutensor.ops.comparison import bitwise_or as bitwise_or
from edutensor.ops.comparison import bitwise_xor as bitwise_xor
from edutensor.ops.comparison import eq as eq
from edutensor.ops.comparison import equal as equal
from edutensor.ops.comparison import ge as ge
from edutensor.ops.comparison import gt as gt
from edutensor.ops.comparison import isclose as isclose
from edutensor.ops.comparison import isfinite as isfinite
from edutensor.ops.comparison import isinf as isinf
from edutensor.ops.comparison import isnan as isnan
from edutensor.ops.comparison import le as le
from edutensor.ops.comparison import logical_and as logical_and
from edutensor.ops.comparison import logical_not as logical_not
from edutensor.ops.comparison import logical_or as logical_or
from edutensor.ops.comparison import lt as lt
from edutensor.ops.comparison import ne as ne
from edutensor.ops.conversion import detach as detach
from edutensor.ops.counting import bincount as bincount
from edutensor.ops.counting import histc as histc
from edutensor.ops.counting import histogram as histogram
from edutensor.ops.counting import isin as isin
from edutensor.ops.counting import searchsorted as searchsorted
from edutensor.ops.counting import unique as unique
from edutensor.ops.elementwise import acos as acos
from edutensor.ops.elementwise import addcdiv as addcdiv
from edutensor.ops.elementwise import addcmul as addcmul
from edutensor.ops.elementwise import asin as asin
from edutensor.ops.elementwise import atan as atan
from edutensor.ops.elementwise import atan2 as atan2
from edutensor.ops.elementwise import bitwise_left_shift as bitwise_left_shift
from edutensor.ops.elementwise import bitwise_right_shift as bitwise_right_shift
from edutensor.ops.elementwise import clamp_max as clamp_max
from edutensor.ops.elementwise import clamp_min as clamp_min
from edutensor.ops.elementwise import cosh as cosh
from edutensor.ops.elementwise import exp2 as exp2
from edutensor.ops.elementwise import expm1 as expm1
from edutensor.ops.elementwise import fmod as fmod
from edutensor.ops.elementwise import isneginf as isneginf
from edutensor.ops.elementwise import isposinf as isposinf
from edutensor.ops.elementwise import lerp as lerp
from edutensor.ops.elementwise import log10 as log10
from edutensor.ops.elementwise import log2 as log2
from edutensor.ops.elementwise import logaddexp as logaddexp
from edutensor.ops.elementwise import logical_xor as logical_xor
from edutensor.ops.elementwise import logit as logit
from edutensor.ops.elementwise import nan_to_num as nan_to_num
from edutensor.ops.elementwise import reciprocal as reciprocal
from edutensor.ops.elementwise import sinh as sinh
from edutensor.ops.elementwise import tan as tan
from edutensor.ops.elementwise import trunc as trunc
from edutensor.ops.elementwise import xlogy as xlogy
from edutensor.ops.exponentials import log_softmax as log_softmax
from edutensor.ops.exponentials import logsumexp as logsumexp
from edutensor.ops.exponentials import softmax as softmax
from edutensor.ops.factories import arange as arange
from edutensor.ops.factories import as_tensor as as_tensor
from edutensor.ops.factories import empty as empty
from edutensor.ops.factories import empty_like as empty_like
from edutensor.ops.factories import eye as eye
from edutensor.ops.factories import full as full
from edutensor.ops.factories import full_like as full_like
from edutensor.ops.factories import linspace as linspace
from edutensor.ops.factories import normal as normal
from edutensor.ops.factories import ones as ones
from edutensor.ops.factories import ones_like as ones_like
from edutensor.ops.factories import rand as rand
from edutensor.ops.factories import rand_like as rand_like
from edutensor.ops.factories import randint as randint
from edutensor.ops.factories import randint_like as randint_like
from edutensor.ops.factories import randn as randn
from edutensor.ops.factories import randn_like as randn_like
from edutensor.ops.factories import randperm as randperm
from edutensor.ops.factories import tensor as tensor
from edutensor.ops.factories import zeros as zeros
from edutensor.ops.factories import zeros_like as zeros_like
from edutensor.ops.gathering import gather as gather
from edutensor.ops.gathering import nonzero as nonzero
from edutensor.ops.interop.blobs import from_blob as from_blob
from edutensor.ops.interop.checkpoints import load as load
from edutensor.ops.interop.checkpoints import save as save
from edutensor.ops.interop.copying import _unpickle_dtype as _unpickle_dtype
from edutensor.ops.interop.copying import _unpickle_tensor as _unpickle_tensor
from edutensor.ops.interop.host_memory import from_dlpack as from_dlpack
from edutensor.ops.interop.host_memory import from_numpy as from_numpy
from edutensor.ops.interop.host_memory import frombuffer as frombuffer
from edutensor.ops.interop.storages import UntypedStorage as UntypedStorage
from edutensor.ops.joining import cat as cat
from edutensor.ops.joining import chunk as chunk
from edutensor.ops.joining import clone as clone
from edutensor.ops.joining import flip as flip
from edutensor.ops.joining import split as split
from edutensor.ops.joining import stack as stack
from edutensor.ops.joining import unbind as unbind
from edutensor.ops.limits import finfo as finfo
from edutensor.ops.limits import get_default_dtype as get_default_dtype
from edutensor.ops.limits import iinfo as iinfo
from edutensor.ops.limits import set_default_dtype as set_default_dtype
from edutensor.ops.linalg import bmm as bmm
from edutensor.ops.linalg import det as det
from edutensor.ops.linalg import dot as dot
from edutensor.ops.linalg import matmul as matmul
from edutensor.ops.linalg import mm as mm
from edutensor.ops.linalg import outer as outer
from edutensor.ops.memory import empty_cache as empty_cache
from edutensor.ops.memory import memory_stats as memory_stats
from edutensor.ops.memory import reset_peak_memory_stats as reset_peak_memory_stats
from edutensor.ops.memory import set_capacity as set_capacity
from edutensor.ops.memory import synchronize as synchronize
from edutensor.ops.movement import flatten as flatten
from edutensor.ops.movement import permute as permute
from edutensor.ops.movement import reshape as reshape
from edutensor.ops.movement import squeeze as squeeze
from edutensor.ops.movement import t as t
from edutensor.ops.movement import transpose as transpose
from edutensor.ops.movement import unsqueeze as unsqueeze
from edutensor.ops.options import TensorOptions as TensorOptions
from edutensor.ops.picking import index_add as index_add
from edutensor.ops.picking import index_copy as index_copy
from edutensor.ops.picking import index_fill as index_fill
from edutensor.ops.picking import index_select as index_select
from edutensor.ops.picking import masked_select as masked_select
from edutensor.ops.picking import narrow as narrow
from edutensor.ops.picking import scatter as scatter
from edutensor.ops.picking import scatter_add as scatter_add
from edutensor.ops.picking import select as select
from edutensor.ops.picking import take_along_dim as take_along_dim
from edutensor.ops.power import pow as pow
from edutensor.ops.power import square as square
from edutensor.ops.printing import set_printoptions as set_printoptions
from edutensor.ops.products import addmm as addmm
from edutensor.ops.products import baddbmm as baddbmm
from edutensor.ops.products import cross as cross
from edutensor.ops.products import einsum as einsum
from edutensor.ops.products import mv as mv
from edutensor.ops.products import tensordot as tensordot
from edutensor.ops.rearranging import as_strided as as_strided
from edutensor.ops.rearranging import broadcast_shapes as broadcast_shapes
from edutensor.ops.rearranging import broadcast_tensors as broadcast_tensors
from edutensor.ops.rearranging import broadcast_to as broadcast_to
from edutensor.ops.rearranging import column_stack as column_stack
from edutensor.ops.rearranging import diag as diag
from edutensor.ops.rearranging import diag_embed as diag_embed
from edutensor.ops.rearranging import diagonal as diagonal
from edutensor.ops.rearranging import hstack as hstack
from edutensor.ops.rearranging import meshgrid as meshgrid
from edutensor.ops.rearranging import movedim as movedim
from edutensor.ops.rearranging import ravel as ravel
from edutensor.ops.rearranging import repeat_interleave as repeat_interleave
from edutensor.ops.rearranging import roll as roll
from edutensor.ops.rearranging import rot90 as rot90
from edutensor.ops.rearranging import swapaxes as swapaxes
from edutensor.ops.rearranging import tensor_split as tensor_split
from edutensor.ops.rearranging import tile as tile
from edutensor.ops.rearranging import unflatten as unflatten
from edutensor.ops.rearranging import vstack as vstack
from edutensor.ops.reduction import all as all
from edutensor.ops.reduction import amax as amax
from edutensor.ops.reduction import amin as amin
from edutensor.ops.reduction import any as any
from edutensor.ops.reduction import argmax as argmax
from edutensor.ops.reduction import argmin as argmin
from edutensor.ops.reduction import cumsum as cumsum
from edutensor.ops.reduction import max as max
from edutensor.ops.reduction import mean as mean
from edutensor.ops.reduction import min as min
from edutensor.ops.reduction import sum as sum
from edutensor.ops.rounded_division import floor_divide as floor_divide
from edutensor.ops.rounded_division import remainder as remainder
from edutensor.ops.sampling import Generator as Generator
from edutensor.ops.sampling import bernoulli as bernoulli
from edutensor.ops.sampling import get_rng_state as get_rng_state
from edutensor.ops.sampling import initial_seed as initial_seed
from edutensor.ops.sampling import manual_seed as manual_seed
from edutensor.ops.sampling import multinomial as multinomial
from edutensor.ops.sampling import seed as seed
from edutensor.ops.sampling import set_rng_state as set_rng_state
from edutensor.ops.selection import clamp as clamp
from edutensor.ops.selection import masked_fill as masked_fill
from edutensor.ops.selection import maximum as maximum
from edutensor.ops.selection import minimum as minimum
from edutensor.ops.selection import relu as relu
from edutensor.ops.selection import tril as tril
from edutensor.ops.selection import triu as triu
from edutensor.ops.selection import where as where
from edutensor.ops.size import Size as Size
from edutensor.ops.sorting import argsort as argsort
from edutensor.ops.sorting import sort as sort
from edutensor.ops.sorting import topk as topk
from edutensor.ops.sparse.construction import sparse_coo_tensor as sparse_coo_tensor
from edutensor.ops.sparse.construction import sparse_csr_tensor as sparse_csr_tensor
from edutensor.ops.statistics import aminmax as aminmax
from edutensor.ops.statistics import cdist as cdist
from edutensor.ops.statistics import count_nonzero as count_nonzero
from edutensor.ops.statistics import cumprod as cumprod
from edutensor.ops.statistics import diff as diff
from edutensor.ops.statistics import median as median
from edutensor.ops.statistics import nansum as nansum
from edutensor.ops.statistics import norm as norm
from edutensor.ops.statistics import prod as prod
from edutensor.ops.statistics import std as std
from edutensor.ops.statistics import std_mean as std_mean
from edutensor.ops.statistics import var as var
from edutensor.ops.statistics import var_mean as var_mean
from edutensor.ops.unary import abs as abs
from edutensor.ops.unary import ceil as ceil
from edutensor.ops.unary import cos as cos
from edutensor.ops.unary import erf as erf
from edutensor.ops.unary import exp as exp
from edutensor.ops.unary import floor as floor
from edutensor.ops.unary import log as log
from edutensor.ops.unary import log1p as log1p
from edutensor.ops.unary import round as round
from edutensor.ops.unary import rsqrt as rsqrt
from edutensor.ops.unary import sigmoid as sigmoid
from edutensor.ops.unary import sign as sign
from edutensor.ops.unary import sin as sin
from edutensor.ops.unary import sqrt as sqrt
from edutensor.ops.unary import tanh as tanh
from edutensor.plugin import OutOfMemoryError as OutOfMemoryError
from edutensor.recording.core import Recording as Recording
from edutensor.recording.core import load_recording as load_recording
from edutensor.recording.core import record as record
from edutensor.registry import Device as Device
from edutensor.registry import best_device as best_device
from edutensor.registry import devices as devices
from edutensor.registry import get_default_device as get_default_device
from edutensor.registry import register_device as register_device
from edutensor.registry import set_default_device as set_default_device
from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi
import builtins as _builtins
import edutensor.core.dtypes as _dtypes
import edutensor.ops.arithmetic as _arithmetic
import edutensor.ops.comparison as _comparison
import edutensor.ops.decompositions as _decompositions
import edutensor.ops.elementwise as _elementwise
import edutensor.ops.factories as _factories
import edutensor.ops.joining as _joining
import edutensor.ops.linalg as _linalg
import edutensor.ops.memory_formats as _memory_formats
import edutensor.ops.options as _options
import edutensor.ops.rearranging as _rearranging
import edutensor.ops.selection as _selection
import edutensor.ops.tensor_types as _tensor_types
import edutensor.registry as _registry

__version__: _builtins.str
subtract = _arithmetic.sub
multiply = _arithmetic.mul
divide = _arithmetic.div
negative = _arithmetic.neg
arcsin = _elementwise.asin
arccos = _elementwise.acos
arctan = _elementwise.atan
clip = _selection.clamp
less = _comparison.lt
greater = _comparison.gt
inverse = _linalg.inv
svd = _decompositions.svd_with_v
moveaxis = _rearranging.movedim
concat = _joining.cat
concatenate = _joining.cat
spmm = _linalg.mm
range = _factories.inclusive_range
layout = _options.Layout
strided = layout.strided
sparse_coo = layout.sparse_coo
sparse_csr = layout.sparse_csr
memory_format = _memory_formats.MemoryFormat
contiguous_format = memory_format.contiguous_format
preserve_format = memory_format.preserve_format
channels_last = memory_format.channels_last
channels_last_3d = memory_format.channels_last_3d
dtype = _dtypes.DType
bool = _dtypes.bool_
short = _dtypes.int16
int = _dtypes.int32
long = _dtypes.int64
half = _dtypes.float16
float = _dtypes.float32
double = _dtypes.float64
BoolTensor = _tensor_types.on_host['BoolTensor']
ByteTensor = _tensor_types.on_host['ByteTensor']
CharTensor = _tensor_types.on_host['CharTensor']
ShortTensor = _tensor_types.on_host['ShortTensor']
IntTensor = _tensor_types.on_host['IntTensor']
LongTensor = _tensor_types.on_host['LongTensor']
HalfTensor = _tensor_types.on_host['HalfTensor']
BFloat16Tensor = _tensor_types.on_host['BFloat16Tensor']
FloatTensor = _tensor_types.on_host['FloatTensor']
DoubleTensor = _tensor_types.on_host['DoubleTensor']
device = _registry.Device
