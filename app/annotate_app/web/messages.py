"""Adapting command-line messages for the page, whose visitors have neither shell nor disk."""

import re

_CLAUSE = re.compile(r"(?=[:;.] )")
_ADVICE = re.compile(r"\bannotate [a-z]+|\s`?--[a-z]|^\. To [\w ]+$")


def for_the_page(message: str, location: str) -> str:
    """Return a message without the store's `location`, or advice that names a command or option."""
    first, *others = _CLAUSE.split(message.replace(location, "the store"))
    return first + "".join(clause for clause in others if not _ADVICE.search(clause))
