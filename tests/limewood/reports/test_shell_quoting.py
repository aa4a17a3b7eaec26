"""Quoting of a report's command for POSIX shells and cmd.exe."""

import html
import json
import re
import subprocess
import sys

import pytest

import explainers as ex
from limewood.reports.case import case_report
from limewood.reports.shell_quoting import quote_for_cmd, quote_for_posix

ECHO_COMMAND = [sys.executable, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))"]
PORTABLE_QUOTINGS = {
    "Set A/Known 1/Known 2": '"Set A/Known 1/Known 2"',
    "tree-score": "tree-score",
    r"C:\lab\data.csv": r'"C:\lab\data.csv"',
    "O'Neil & <Sons> (1|2) ^*": '"O\'Neil & <Sons> (1|2) ^*"',
    "": '""',
}
CMD_QUOTINGS = {
    '{"ccf": 5}': r'^"{\^"ccf\^": 5}^"',
    "%PATH% & more": '^"^%PATH^% ^& more^"',
    "$HOME`": "$HOME`",
    "wow!": "wow^!",
    r"\\server\share": r"\\server\share",
    "my folder\\": '^"my folder\\\\^"',
}


def get_argv_from_shell(command_line):
    """Return the arguments that a program receives when the system's shell runs `command_line`."""
    quote = quote_for_cmd if sys.platform == "win32" else quote_for_posix
    return json.loads(subprocess.check_output(f"{quote(ECHO_COMMAND)} {command_line}", shell=True))


def test_quoting_round_trips_through_system_shell():
    argv = [*PORTABLE_QUOTINGS, *CMD_QUOTINGS, "≤ 5"]
    assert get_argv_from_shell(quote_for_cmd(argv) if sys.platform == "win32" else quote_for_posix(argv)) == argv


@pytest.mark.parametrize("argument", PORTABLE_QUOTINGS)
def test_portable_quoting_is_shared_by_both_shells(argument):
    assert quote_for_posix([argument]) == quote_for_cmd([argument]) == PORTABLE_QUOTINGS[argument]


@pytest.mark.parametrize("argument", CMD_QUOTINGS)
def test_cmd_quoting_differs_for_metacharacters(argument):
    assert quote_for_cmd([argument]) == CMD_QUOTINGS[argument] != quote_for_posix([argument])


def test_cmd_quoting_returns_none_for_line_break():
    assert quote_for_cmd(["two\nlines"]) is None


@pytest.mark.parametrize(("bins", "names"), [(4, ["Command"]), ({"petal_width": 4}, ["Command", "Command in cmd.exe"])])
def test_report_lists_cmd_command_only_if_different(iris, bins, names):
    page = case_report(iris, 5, ex.LimeSettings(bins=bins))
    commands = dict(re.findall('data-fact="(Command.*?)">(.*?)</code>', page))
    assert list(commands) == names
    assert "'" not in html.unescape(commands[names[-1]])
