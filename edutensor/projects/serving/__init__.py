"""The checks of the project "Serve a language model". Each takes the project's folder."""

from edutensor import absent as _absent
from edutensor.projects.serving.check_decoding import batching as batching
from edutensor.projects.serving.check_decoding import cache as cache
from edutensor.projects.serving.check_decoding import generating as generating
from edutensor.projects.serving.check_decoding import sampling as sampling
from edutensor.projects.serving.check_quantizing import eight_bits as eight_bits
from edutensor.projects.serving.check_searching import beams as beams
from edutensor.projects.serving.check_searching import speculation as speculation
from edutensor.projects.serving.check_searching import stories as stories
from edutensor.projects.serving.check_transformer import attention as attention
from edutensor.projects.serving.check_transformer import heads as heads
from edutensor.projects.serving.check_transformer import whole_model as whole_model
from edutensor.projects.serving.harness import stages as _stages
from edutensor.projects.serving.models import WORDS as WORDS
from edutensor.projects.serving.models import fresh_weights as fresh_weights
from edutensor.projects.serving.models import published as published
from edutensor.projects.serving.models import text as text

STAGES, load, view = _stages.checks, _stages.load, _stages.view
_absent.export_imports(globals())
