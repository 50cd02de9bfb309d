"""The conformance kit: does a device keep the plugin contract?

`check_device` tries the allocator and every kernel on awkward cases, against references that share
no code with any device. A failing case is shrunk until it is small enough to work through by hand.
"""

from edutensor.testing.closeness import assert_close
from edutensor.testing.kit import check_device
from edutensor.testing.report import Check, Failure, Report

__all__ = ["Check", "Failure", "Report", "assert_close", "check_device"]
