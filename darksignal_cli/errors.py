"""The failures that a user can act on. Each maps to one exit status."""


class InputError(ValueError):
    """A file, array or option cannot be used (exit status 2)."""


class CorrectorError(RuntimeError):
    """A corrector raised, crashed or returned something unusable (exit status 4)."""
