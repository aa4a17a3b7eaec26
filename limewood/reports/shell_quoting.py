"""Quote a command line so that a POSIX shell and Windows' cmd.exe pass the same arguments to the program."""

import re
import shlex
import subprocess
from collections.abc import Sequence

UNQUOTED_PATTERN = re.compile(r"[\w@+=:,./-]+", re.ASCII)
# Characters that either shell interprets inside double quotes. A backslash is special only before another, or last.
UNSAFE_IN_QUOTES_PATTERN = re.compile(r'["$`!%\r\n]|\\(\\|$)')
CMD_METACHARACTER_PATTERN = re.compile(r'[()%!^"<>&|]')


def quote_for_posix(argv: Sequence[str]) -> str:
    """Return `argv` as a POSIX shell command, with quoting that cmd.exe also accepts wherever that is possible."""
    return " ".join(_quote_portably(argument) or shlex.quote(argument) for argument in argv)


def quote_for_cmd(argv: Sequence[str]) -> str | None:
    """Return `argv` as a cmd.exe command, or None if an argument has a line break, which cmd.exe cannot pass.

    The result equals that of `quote_for_posix` if every argument has a portable quoting.
    """
    if any("\n" in argument or "\r" in argument for argument in argv):
        return None
    return " ".join(_quote_portably(argument) or _escape_for_cmd(argument) for argument in argv)


def _quote_portably(argument: str) -> str | None:
    """Return `argument` quoted for both shells, or None if no quoting works in both."""
    if UNQUOTED_PATTERN.fullmatch(argument):
        return argument
    return None if UNSAFE_IN_QUOTES_PATTERN.search(argument) else f'"{argument}"'


def _escape_for_cmd(argument: str) -> str:
    """Quote `argument` by the C runtime's rules, then escape each cmd.exe metacharacter, including quotes, with ^."""
    return CMD_METACHARACTER_PATTERN.sub(r"^\g<0>", subprocess.list2cmdline([argument]))
