"""The checks of the project "Serve a language model". Each takes the project's folder."""

from edutensor.projects.serving.check_decoding import batching, cache, generating, sampling
from edutensor.projects.serving.check_quantizing import eight_bits
from edutensor.projects.serving.check_searching import beams, speculation, stories
from edutensor.projects.serving.check_transformer import attention, heads, whole_model
from edutensor.projects.serving.harness import stages
from edutensor.projects.serving.models import WORDS, fresh_weights, published, text

__all__ = [
    "STAGES",
    "WORDS",
    "attention",
    "batching",
    "beams",
    "cache",
    "eight_bits",
    "fresh_weights",
    "generating",
    "heads",
    "load",
    "published",
    "sampling",
    "speculation",
    "stories",
    "text",
    "whole_model",
]

STAGES, load = stages.checks, stages.load
