"""The subcommands of `limewood`. Each one imports its dependencies when it runs, to keep `--help` fast.

The docstring of a command is its help text.
"""

import logging
import sys
from pathlib import Path
from typing import Annotated
from urllib.parse import urlencode

from typer import Argument, Exit, Option, Typer

from explainers.core.errors import InputError
from explainers.core.messages import render_message
from limewood import __version__
from limewood.cli import loading, options
from limewood.cli.loading import OptionValues, load_cohort, parse_lime_settings, parse_shap_options, reject_options
from limewood.cli.options import LIME_OPTIONS, SHAP_OPTIONS, STUDY_OPTIONS, add_option_groups
from limewood.cli.process_tuning import configure_allocators, tune_server_startup
from limewood.cli.signals import install_signal_handlers, server_started
from limewood.cli.terminal import flush_or_discard_stdout, get_stdout_buffer, print_to_stderr, show_progress

app = Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
STUDY_HELP = (
    "hamby-corrected, hamby, bullets, toy or iris; a study.toml or its directory; a table; or a scan directory."
)
PLOT_HELP = (
    "Of one case: lime, force, waterfall or floor. Of many: importance, beeswarm, effects, interactions, scores, roc, "
    "precision-recall, lift, calibration, residuals, weak-spots, data or settings."
)
StudyArgument = Annotated[str, Argument(metavar="STUDY", help=STUDY_HELP)]
LabelOption = Annotated[
    str | None, Option(metavar="CLASS", help="The class to explain.  [default: the positive or the predicted one]")
]


def _validate_output_name(output_path: Path | None) -> Path | None:
    """Reject an unsupported suffix of `output_path` while the options are parsed, before any computation."""
    if output_path:
        from explainers.io.writer import check_table_suffix

        check_table_suffix(output_path)
    return output_path


OUT_HELP = "A .csv or .parquet file.  [default: CSV on standard output]"
OutputOption = Annotated[Path | None, Option(metavar="FILE", callback=_validate_output_name, help=OUT_HELP)]


def _silence_dask_logs(address: str | None) -> str | None:
    """Disable logging up to ERROR, process-wide, if a scheduler `address` is given. Return `address` for Typer."""
    if address:
        logging.disable(logging.ERROR)  # Dask logs tracebacks for a lost scheduler, which Limewood reports in one line.
    return address


SchedulerOption = Annotated[
    str | None, Option(metavar="ADDRESS", callback=_silence_dask_logs, help="Run the chunks on this Dask cluster.")
]


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"limewood {__version__}", flush=True)
        raise Exit


@app.callback()
def limewood(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Why a model scored a case as it did: LIME, TreeSHAP and forestFloor side by side."""


@app.command()
@add_option_groups(study_options=STUDY_OPTIONS)
def serve(
    study_options: OptionValues,
    study: Annotated[str | None, Argument(metavar="[STUDY]", help=STUDY_HELP)] = None,
    host: Annotated[str, Option(help="On any address but loopback, clients need the printed token.")] = "127.0.0.1",
    port: int = 8000,
    behind_proxy: Annotated[bool, Option("--behind-proxy", help="A proxy controls access: use no token.")] = False,
    allow_host: Annotated[list[str] | None, Option(metavar="NAME", help="A public host name of the proxy.")] = None,
    root_path: Annotated[str, Option(metavar="/PATH", help="The sub-path, if the proxy passes it on.")] = "",
) -> None:
    """Serve the dashboard."""
    with tune_server_startup():
        from explainers.bullets.scans.examples import EXAMPLES
        from explainers.sources.source import BUILT_IN_LOADERS, get_default_study_name
        from limewood.app.dashboard import Dashboard
        from limewood.app.server.access_control import AccessPolicy
        from limewood.app.server.runner import Server

    name, source = study or get_default_study_name(), None
    where = study_options.get("where")
    if study or study_options:
        with show_progress():
            source = loading.open_study_source(name, study_options)
            loading.load_and_describe_study(source, where=where)
    key = name.casefold() if name.casefold() in (*BUILT_IN_LOADERS, *EXAMPLES) else "own"
    dashboard = Dashboard(source, key, AccessPolicy.from_bind_address(host, tuple(allow_host or ()), behind_proxy))
    server = Server(dashboard, host, port, f"/{root_path.strip('/')}".rstrip("/"))
    server_started.set()
    cohort_query = f"{'&' if '?' in server.url else '?'}{urlencode({'cohort': where})}" if where else ""
    print_to_stderr(f"Limewood is at {server.url}{cohort_query}")
    server.wait()


@app.command()
def fetch(
    study: Annotated[str, Argument(metavar="hamby|scans")],
    source: Annotated[Path | None, Option("--from", metavar="DIR", help="Copy the files from this directory.")] = None,
) -> None:
    """Download the Hamby study or the example scans, and check their hashes."""
    from explainers.bullets.hamby import STUDY_NAMES, fetch_hamby
    from explainers.bullets.scans.examples import EXAMPLES, fetch_scans

    with show_progress():
        if study.casefold() in STUDY_NAMES:
            message = f"The Hamby study is installed in {fetch_hamby(source)}."
        elif study.casefold() in ("scans", *EXAMPLES):
            message = f"The scans are installed in {fetch_scans(source)}, as the studies {' and '.join(EXAMPLES)}."
        else:
            raise InputError(f"Only hamby and scans need fetching, not {study!r}.")
    print_to_stderr(message)


@app.command()
@add_option_groups(scan_options=options.SCAN_OPTIONS)
def features(
    scan_options: OptionValues,
    directory: Annotated[str, Argument(metavar="DIR", help="It has a subdirectory of .x3p files for each bullet.")],
    out: OutputOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Measure scans: one row for each pair of lands of two bullets."""
    from explainers.bullets.scans.diagnostics import get_scan_notes
    from explainers.bullets.scans.ground_truth import TRUTH_FILE
    from explainers.io.writer import write_table
    from explainers.sources.source import open_scan_study

    study = open_scan_study(directory, scan_options)
    if study is None:
        raise InputError(f"{directory} is not a scan directory, which has a subdirectory of .x3p files per bullet.")
    loading.check_output_path(out, [study.directory / TRUTH_FILE])
    with show_progress():
        scans = study.get_scans(scheduler)
    print_to_stderr(*get_scan_notes(scans))
    if scans.table.ccf.isna().all():
        raise InputError(f"No pair of lands could be measured in {directory}.")
    write_table(scans.table.rename_axis("case").reset_index(), out or get_stdout_buffer())


@app.command()
@add_option_groups(study_options=STUDY_OPTIONS, lime_options=LIME_OPTIONS, shap_options=SHAP_OPTIONS)
def explain(
    study_options: OptionValues,
    lime_options: OptionValues,
    shap_options: OptionValues,
    study: StudyArgument,
    method: Annotated[
        list[str] | None, Option(metavar="lime|shap|floor", help="May be repeated.  [default: all]")
    ] = None,
    case: Annotated[list[str] | None, Option(metavar="ID", help="May be repeated.  [default: all]")] = None,
    reference: Annotated[bool, Option("--reference", help="Explain reference rows, out of bag where known.")] = False,
    label: LabelOption = None,
    top: Annotated[
        int | None, Option(metavar="K", help="One row a case, with its K top reasons in words; by default by shap.")
    ] = None,
    out: OutputOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Print explanations: one row for each case and feature."""
    from explainers.methods.batch import write_explanations

    if (method or top is not None) and "lime" not in [key.strip().casefold() for key in method or ()]:
        reject_options(lime_options, f"applies to lime, not to {' and '.join(method or ['shap'])}")
    if reference:
        reject_options({"where": study_options.get("where")}, "selects cases, and does not go with --reference")
    settings = parse_lime_settings(lime_options)
    with show_progress():
        loaded_study = load_cohort(study, study_options, out, label)
        notes = write_explanations(
            loaded_study,
            out or get_stdout_buffer(),
            method,
            case or None,
            settings=settings,
            label=label,
            reference=reference,
            scheduler=scheduler,
            top=top,
            **parse_shap_options(loaded_study, shap_options, study_options, out),
        )
    print_to_stderr(*notes)


@app.command()
@add_option_groups(study_options=STUDY_OPTIONS, lime_options=options.LIME_GRID_OPTIONS)
def compare(
    study_options: OptionValues,
    lime_options: OptionValues,
    study: StudyArgument,
    label: LabelOption = None,
    sufficiency: Annotated[bool, Option(help="Measure sufficiency too, and recommend a setting.")] = True,
    out: OutputOption = None,
) -> None:
    """Compare LIME settings over all cases: one row a setting."""
    from explainers.io.writer import write_table
    from explainers.lab.comparison import RECOMMENDATION_RULE, compare_settings, parse_settings_grid

    grid = parse_settings_grid(options.to_lime_fields(lime_options))
    with show_progress():
        loaded_study = load_cohort(study, study_options, out, label)
        comparison = compare_settings(loaded_study, grid, label=label, with_sufficiency=sufficiency)
    write_table(comparison.to_frame(), out or get_stdout_buffer())
    print_to_stderr(*comparison.notes)
    for name, value in comparison.marks.items():
        print_to_stderr(f"The sufficiency of {name} is {value:.4g}.")
    if sufficiency:
        advice = f"{RECOMMENDATION_RULE} {comparison.get_warning()}".rstrip()
        print_to_stderr(f"Recommended: {comparison.recommend()}. {advice}")


@app.command()
@add_option_groups(study_options=STUDY_OPTIONS, lime_options=LIME_OPTIONS, shap_options=SHAP_OPTIONS)
def report(
    study_options: OptionValues,
    lime_options: OptionValues,
    shap_options: OptionValues,
    study: StudyArgument,
    out: Annotated[Path, Option(metavar="FILE.html", help="The file to write.")],
    case: Annotated[str | None, Option(metavar="ID", help="Report on this case.")] = None,
    bullets: Annotated[str | None, Option(metavar="SET/BULLET/BULLET", help="Report on this pair of bullets.")] = None,
    method: Annotated[
        str | None, Option(metavar="shap|floor", help="What explains a bullet score.  [default: shap]")
    ] = None,
    label: LabelOption = None,
) -> None:
    """Write one HTML file that opens without a network: on the whole model, a case or a pair of bullets."""
    from explainers.bullets.scores import explain_bullets
    from explainers.io.writer import open_output
    from limewood.reports.bullet import bullet_report
    from limewood.reports.case import case_report
    from limewood.reports.model import model_report

    if bullets is None:
        reject_options({"method": method}, "applies to the report on bullets")
    else:
        case_options = {"case": case, "label": label, "where": study_options.get("where")}
        reject_options(case_options | lime_options, "does not go with --bullets")
    if case is None:
        reject_options(shap_options, "applies to the report on a case")
    settings = parse_lime_settings(lime_options)
    with show_progress():
        loaded_study = load_cohort(study, study_options, out, label)
        if bullets is not None:
            html = bullet_report(explain_bullets(loaded_study, bullets, method or "shap"))
        elif case is not None:
            shap_keywords = parse_shap_options(loaded_study, shap_options, study_options, out)
            html = case_report(loaded_study, case, settings, label, **shap_keywords)
        else:
            html = model_report(loaded_study, settings, label)
    with open_output(out) as file:
        file.write(html.encode())
    print_to_stderr(f"Wrote {out}.")


@app.command()
@add_option_groups(study_options=STUDY_OPTIONS, lime_options=LIME_OPTIONS)
def plot(
    study_options: OptionValues,
    lime_options: OptionValues,
    study: StudyArgument,
    name: Annotated[str, Argument(metavar="PLOT", help=PLOT_HELP)],
    out: Annotated[Path, Option(metavar="FILE", help="A .png, .svg or .pdf file.")],
    case: Annotated[str | None, Option(metavar="ID", help="For a plot of one case.")] = None,
    label: LabelOption = None,
) -> None:
    """Write one plot as an image, with its title, class and unit. It needs the extra "images"."""
    from limewood.reports.images import get_image_format
    from limewood.reports.plot_catalog import PlotRequest, resolve_plot_name, save_plot

    get_image_format(out)  # Reject an unsupported suffix before any computation.
    settings = parse_lime_settings(lime_options)
    name = resolve_plot_name(name, case, settings)
    with show_progress():
        save_plot(name, PlotRequest(load_cohort(study, study_options, out, label), case, label, settings), out)
    print_to_stderr(f"Wrote {out}.")


def run_command(arguments: list[str]) -> None:
    """Run the command line `arguments` and exit with its status. Invalid input exits with a one-line message."""
    try:
        # On Windows, Click would otherwise expand a case id such as * or %x%.
        app(arguments, prog_name="limewood", windows_expand_args=False)
    except BrokenPipeError:  # The reader, such as `head`, closed the pipe, which is not an error.
        pass
    except (InputError, OSError) as error:
        sys.exit(f"Error: {' '.join(render_message(error, 'cli').splitlines())}")


def main() -> None:
    """Configure the process and run the command in `sys.argv`. This is the console script's entry point."""
    configure_allocators()
    install_signal_handlers()
    try:
        run_command(sys.argv[1:])
    finally:
        flush_or_discard_stdout()
