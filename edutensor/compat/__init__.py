"""What only a PyTorch program asks for: the name `torch`, "cuda", and the hints for speed."""

from edutensor.compat.alias import install

__all__ = ["install"]
