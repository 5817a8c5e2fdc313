"""The errors that a user can fix. They are shown as a message, without a traceback."""

from collections.abc import Iterable


class InputError(ValueError):
    """Bad input or usage. The message is one line that names the file or setting and the cause."""


class LoginFailed(InputError):
    """A server refused the login, or its key is not trusted. The message says what to do."""


class UnreadableImage(InputError):
    """One image cannot be used. The message is the reason alone: the caller knows the name."""


class TooLarge(UnreadableImage):
    """An input is over one of the limits in `io.limits`. The caller knows its name."""


class WeightsOutOfReach(InputError):
    """A network's weights are not on this machine, and cannot be downloaded."""


class StaleView(InputError):
    """A person's answer would overwrite another answer that they have not seen."""

    def __init__(self) -> None:
        super().__init__("nothing was saved, because this was answered elsewhere in the meantime")


def check_name(what: str, name: str, known: Iterable[str]) -> None:
    """Raise `InputError` unless `name` is `known`. `what` is its category, such as "model"."""
    if name not in known:
        raise InputError(f"unknown {what} {name!r}: choose from {', '.join(known)}")
