"""The errors that a device raises. All are `RuntimeError`s, as in PyTorch."""


class DeviceError(RuntimeError):
    """A device could not do what was asked of it."""


class OutOfMemoryError(DeviceError):
    """A device has no block of the size that was asked for."""


class UnavailableError(DeviceError):
    """A device cannot be used on this machine.

    `step` names what failed ("entry point", "import", "contract version", "driver" or
    "self-test"), and `fix` says what to do about it.
    """

    def __init__(self, reason: str, fix: str = "", step: str = "driver") -> None:
        super().__init__(f"{reason} {fix}".strip())
        self.reason = reason
        self.fix = fix
        self.step = step
