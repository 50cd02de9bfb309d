"""The errors that a device raises. All are `RuntimeError`s, as in PyTorch."""


class DeviceError(RuntimeError):
    """A device could not do what was asked of it."""


class OutOfMemoryError(DeviceError):
    """A device has no block of the size that was asked for."""


class NoValuesError(DeviceError, NotImplementedError):
    """Something needs the values of a tensor on a device of the kind "meta", which keeps none."""

    def __str__(self) -> str:
        return super().__str__() or (
            "A meta tensor has a shape and no values, so it cannot be read, saved or copied to "
            "another device, and neither a branch nor a shape can depend on it. To give a model "
            "real memory, use model.to_empty(device=...) and initialize it, or "
            "model.load_state_dict(state, assign=True)."
        )


class UnavailableError(DeviceError):
    """A device cannot be used on this machine.

    `step` names what failed ("entry point", "import", "contract version", "driver" or
    "self-test"), and `fix` says what to do about it. The step "hardware" says that the machine
    simply has no such device, which `edutensor doctor` does not count as a fault.
    """

    def __init__(self, reason: str, fix: str = "", step: str = "driver") -> None:
        super().__init__(f"{reason} {fix}".strip())
        self.reason = reason
        self.fix = fix
        self.step = step
