"""The errors that a user can mend."""


class InputError(ValueError):
    """Bad input or usage. The message is one line that names the file or setting and the cause."""


class UnreadableImage(InputError):
    """One image cannot be used. The message is the reason alone: the caller knows the name."""
