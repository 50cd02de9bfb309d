"""The COO and CSR layouts. A sparse tensor is a few dense ones, so every device can hold it."""

from edutensor import absent

absent.explain_missing_names(globals())
