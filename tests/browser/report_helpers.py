"""Helpers that open a saved report in the browser."""

import io

from pypdf import PdfReader


def open_report(page, html, directory):
    """Open `html` from a file in `directory`. Return live lists of further request URLs and console messages."""
    path = directory / "report.html"
    path.write_text(html, encoding="utf-8")
    requests, messages = [], []
    page.on("request", lambda request: request.url != path.as_uri() and requests.append(request.url))
    page.on("console", lambda message: messages.append(message.text))
    page.goto(path.as_uri())
    return requests, messages


def print_to_text(page, paper_format="A4"):
    """Print `page` to a PDF, and return the text of each PDF page."""
    return [pdf_page.extract_text() for pdf_page in PdfReader(io.BytesIO(page.pdf(format=paper_format))).pages]
