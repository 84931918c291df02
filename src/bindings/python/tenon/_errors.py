class Error(RuntimeError):
    """Tenon refuses something, such as a bad file, or inputs that do not fit a model."""


class Unsupported(Error):
    """A model may well be valid, but needs something that Tenon lacks."""


class CompileError(Error):
    """Operators do not compile. The message is the first mistake, and `output` has the rest."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output
