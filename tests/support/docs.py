"""Extract the commands and code examples from the documentation."""

import re
import shlex

from tests.support.helpers import PROJECT_ROOT

README, DOCS_DIRECTORY = PROJECT_ROOT / "README.md", PROJECT_ROOT / "docs"
DOC_PAGES = [README, *sorted(DOCS_DIRECTORY.glob("*.md"))]


def find_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.S)


def find_code_spans(page):
    """Return the inline code spans of the Markdown file `page`, excluding fenced blocks."""
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose)]


def find_commands(*pages):
    """Return an argument list for each line of a shell block, and each inline span that starts with a program name."""
    lines = [line for page in pages for block in find_code_blocks(page, "sh") for line in block.splitlines()]
    lines += [
        span
        for page in pages
        for span in find_code_spans(page)
        if re.match("(limewood|make|pip|python3?|shiny) ", span)
    ]
    return [shlex.split(line, comments=True) for line in dict.fromkeys(lines)]
