"""A kernel can be wrong before it runs, or while it runs."""


class KernelError(ValueError):
    """The C is wrong or outside the stepper's subset, or the launch does not fit the kernel."""


class KernelFault(RuntimeError):
    """A running kernel did what OpenCL leaves undefined. A driver might crash, hang or go on."""

    def __init__(self, text: str, kind: str = "", line: int = 0) -> None:
        super().__init__(text)
        self.kind, self.line = kind, line


def quoted(source: str, line: int, column: int = 0) -> str:
    """A line of the C to follow a message, with a mark under a column."""
    lines = source.split("\n")
    text = lines[min(max(line, 1), len(lines)) - 1].replace("\t", " ").rstrip()
    indent = len(text) - len(text.lstrip())
    return f"\n    {text[indent:]}" + (f"\n    {' ' * (column - 1 - indent)}^" if column else "")


def refusal(source: str, line: int, problem: str) -> KernelError:
    return KernelError(f"Line {line}: {problem}{quoted(source, line)}")


def outside(what: str) -> str:
    """Words for C that a driver may accept."""
    return f"{what} is outside the C that the stepper runs."
