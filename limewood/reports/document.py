"""The parts that all reports share: sections, the study's description, provenance, and reproduction steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from htmltools import Tag, TagChild, TagList, tags
from plotly.graph_objects import Figure
from plotly.offline import get_plotlyjs

from explainers.core.messages import render_message
from explainers.core.paths import get_asset_directory
from explainers.narratives.formatting import DISCLAIMER
from explainers.studies.fingerprints import compute_fingerprints
from explainers.studies.metadata import SAVED_STUDY_DIRECTORY
from explainers.studies.query.evaluator import evaluate_condition
from explainers.studies.study import Study
from limewood import __version__
from limewood.figures.common.theme import to_json
from limewood.markup.blocks import load_template
from limewood.reports.shell_quoting import quote_for_cmd, quote_for_posix

TEMPLATE_PATH = Path(__file__).with_name("report.html")
STYLESHEET_NAMES = ("base.css", "report.css")


@dataclass(frozen=True)
class ReportSection:
    """A section whose `body` is HTML. If `is_long`, it may be split across printed pages."""

    heading: str
    how_to_read: str
    body: str
    is_long: bool


class ReportBuilder:
    """Collects the sections and figures of a report on `study`, and renders them as one HTML document."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.figures: list[str] = []
        self.sections: list[ReportSection] = []

    def embed_figure(self, figure: Figure, label: str) -> Tag:
        """Store `figure`, and return the placeholder in which it is drawn, whose accessible name is `label`."""
        index = len(self.figures)
        self.figures.append(to_json(figure))
        return tags.div({"data-plot": index, "role": "img", "aria-label": label}, class_="plot")

    def add_section(self, heading: str, how_to_read: str, *body: TagChild | Figure, is_long: bool = False) -> None:
        """Append a section. `how_to_read` is a hint under the `heading`, and figures in `body` are embedded.

        If `is_long`, the section may be split across printed pages.
        """
        parts = [self.embed_figure(part, heading) if isinstance(part, Figure) else part for part in body]
        self.sections.append(ReportSection(heading, how_to_read, TagList(parts).get_html_string(), is_long))

    def prepend_section(self, heading: str, body: Tag) -> None:
        """Insert a section before all others, such as a summary that depends on them."""
        self.add_section(heading, "", body)
        self.sections.insert(0, self.sections.pop())

    def describe_study(self) -> list[str]:
        """Return paragraphs on the study's cohort, origin, credit, caveats and notes."""
        metadata = self.study.metadata
        cohort = f"Only the cases where {metadata.cohort_condition} are used." if metadata.cohort_condition else ""
        texts = (cohort, metadata.origin, metadata.credit, *metadata.caveats, *metadata.notes)
        # A report gives the command that reproduces it, so its notes name the command-line options.
        paragraphs = [render_message(text, "cli") for text in texts if text]
        if metadata.cli_arguments[:1] == (SAVED_STUDY_DIRECTORY,):
            paragraphs.append("The command expects the directory that “Save the study” on the Data page gives.")
        return paragraphs

    def render_html(
        self,
        title: str,
        subtitle: str,
        cli_options: Sequence[str] | None,
        python_call: str,
        settings: dict[str, str],
        include_study_section: bool = True,
    ) -> str:
        """Return the complete HTML document.

        Its last section says how to reproduce it: by `limewood report` with `cli_options` if that is possible, and
        otherwise by `python_call`. `cli_options` is None if no command can express the report. `settings` adds entries
        to that section, by name.
        """
        study = self.study
        paragraphs = self.describe_study() or [repr(study).removeprefix("<").removesuffix(">")]
        return load_template(TEMPLATE_PATH).render(
            title=title,
            subtitle=subtitle,
            metadata=study.metadata,
            disclaimer=DISCLAIMER,
            sections=self.sections,
            figures=self.figures,
            facts=_collect_provenance(study) | settings | _format_reproduction_steps(study, cli_options, python_call),
            background=paragraphs if include_study_section else [],
            css="".join((get_asset_directory("www") / name).read_text(encoding="utf-8") for name in STYLESHEET_NAMES),
            plotly=get_plotlyjs(),
        )


def _collect_provenance(study: Study) -> dict[str, str]:
    """Return the version, the model's description, the hashes and any threshold of `study`, by display name."""
    hashes = compute_fingerprints(study)
    facts = {
        "Limewood": __version__,
        "Model": study.model.description,
        "Model hash": hashes.model or "none: this model has no reliable hash",
        "Reference hash": hashes.reference,
        "Cases hash": hashes.cases,
    }
    if study.threshold is not None:
        pairs = [(round(study.get_class_threshold(output), 12), study.get_class_title(output)) for output in (1, 0)]
        facts["Threshold"] = ", which is ".join(f"{threshold} for “{title}”" for threshold, title in pairs)
    return facts


def _is_cohort_reproduced(study: Study, cli_options: Sequence[str]) -> bool:
    """Return whether `--where` selects the same cases, given that `--label` in `cli_options` affects `score`."""
    if not study.metadata.cohort_condition:
        return True
    label = cli_options[cli_options.index("--label") + 1] if "--label" in cli_options else None
    source = study.source_study
    return source.ids[evaluate_condition(source, study.metadata.cohort_condition, label)].equals(study.ids)


def _format_reproduction_steps(study: Study, cli_options: Sequence[str] | None, python_call: str) -> dict[str, str]:
    """Return the ways to reproduce a report, by display name.

    This is one command if both shells accept the same quoting, and otherwise one per shell. `python_call` replaces any
    command that cannot be written.
    """
    if cli_options is None or not study.metadata.cli_arguments or not _is_cohort_reproduced(study, cli_options):
        return {"In Python": python_call}
    threshold = [] if study.uses_model_rule else ["--threshold", str(study.threshold)]
    cohort = ["--where", study.metadata.cohort_condition] if study.metadata.cohort_condition else []
    arguments = [*study.metadata.cli_arguments, *threshold, *cohort, *cli_options]
    command = ["limewood", "report", *arguments, "--out", "report.html"]
    posix = quote_for_posix(command)
    windows = quote_for_cmd(command)
    if windows == posix:
        return {"Command": posix}
    if windows is None:
        return {"Command": posix, "On Windows, in Python": python_call}
    return {"Command": posix, "Command in cmd.exe": windows}
