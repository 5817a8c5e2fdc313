"""Quoting the command lines that messages offer for pasting into a shell."""

import shlex
import subprocess
import sys


def command_line(*words: str) -> str:
    """Join `words` into a command line, quoted for a POSIX shell or for Windows's prompt."""
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)
