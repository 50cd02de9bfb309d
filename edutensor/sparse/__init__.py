"""The COO and CSR layouts. A sparse tensor is a few dense ones, so every device can hold it."""

from typing import TYPE_CHECKING

from edutensor import absent

if not TYPE_CHECKING:

    def __getattr__(name):
        raise absent.missing("sparse", name, ())
