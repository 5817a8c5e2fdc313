"""The errors that a user can mend."""

from collections.abc import Iterable


class InputError(ValueError):
    """Bad input or usage. The message is one line that names the file or setting and the cause."""


class LoginFailed(InputError):
    """A server needs another password, or is not to be trusted. The message says what to do."""


class UnreadableImage(InputError):
    """One image cannot be used. The message is the reason alone: the caller knows the name."""


class WeightsOutOfReach(InputError):
    """A network's weights are neither on this machine nor to be had from the hub."""


class StaleView(InputError):
    """An answer would replace one that its giver has not seen."""

    def __init__(self) -> None:
        super().__init__("nothing was saved, because this was answered elsewhere in the meantime")


def check_name(what: str, name: str, known: Iterable[str]) -> None:
    if name not in known:
        raise InputError(f"unknown {what} {name!r}: choose from {', '.join(known)}")
