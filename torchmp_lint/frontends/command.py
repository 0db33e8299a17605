"""The `torchmp-lint` command."""

from __future__ import annotations

import gc
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from ..diagnostics.errors import UsageError, WorkerError, WriteError
from ..diagnostics.report import Report
from ..driver.projects import Project, find_projects, rule_names
from ..driver.run import Run
from ..settings.paths import absolute
from ..settings.pyproject import Configs
from ..settings.selection import code_prefix
from ..settings.validation import settings_for
from ..source.roots import project_root
from .arguments import options_of, parse_arguments, resources_of
from .output.destination import destination, write_diagram
from .output.printer import TEXT_FORMATS, Printer
from .output.progress import progress_bar
from .output.summary import Mode
from .output.terminal import Terminal
from .output.words import file_name

CLEAN, FINDINGS, FAILURE, INTERRUPTED = 0, 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    out, err = Terminal(sys.stdout, "standard output"), Terminal(sys.stderr, "standard error")
    try:
        arguments = parse_arguments(sys.argv[1:] if argv is None else argv)
        if arguments.explain is not None:
            _explain(arguments.explain, out)
        elif arguments.lsp:
            return _serve(arguments)
        elif arguments.list_rules:
            from .output.rule_pages import rule_table

            out.lines(rule_table())
        elif arguments.vendor_runtime is not None:
            _vendor(arguments, out)
        elif arguments.run:
            from .watch.job import exit_status
            from .watch.session import watch

            return exit_status(watch(arguments, err), may_die=argv is None)
        else:
            status = _lint(arguments, out, err)
            if argv is None:
                gc.freeze()  # The process is ending: spare it a last sweep of every syntax tree.
            return status
        return CLEAN
    except KeyboardInterrupt:
        return INTERRUPTED
    except (UsageError, WorkerError, WriteError) as error:
        details, message = [], str(error)
    except Exception as error:
        import traceback

        from .output.crash import crash_message

        details, message = traceback.format_exc().splitlines(), crash_message(error)
    with suppress(UsageError):  # Standard error may be the stream that failed.
        err.lines([line] for line in details)
        err.lines([["torchmp-lint: ", ("error:", "bold red"), " ", message]])
    return FAILURE


def _lint(arguments: Namespace, out: Terminal, err: Terminal) -> int:
    mode, piped = arguments.mode, {}
    if arguments.paths == ["-"]:
        piped = {absolute(arguments.stdin_filename or "-"): sys.stdin.buffer.read()}
    with progress_bar(err) as progress:
        projects = find_projects(
            list(piped) or arguments.paths or ["."],
            options_of(arguments),
            isolated=arguments.isolated,
            force_exclude=arguments.force_exclude,
            contents=piped,
        )
        run = Run(
            projects,
            traces=arguments.show_processes or arguments.diagram is not None,
            progress=progress,
            resources=resources_of(arguments),
        )
        if mode is Mode.CHECK:
            report = run.check()
        elif mode is Mode.ADD_NOQA:
            report = run.add_noqa()
        else:
            for_disk = mode is Mode.FIX and not piped
            report = run.fix(for_disk=for_disk, require_runtime=arguments.require_runtime)

    if mode is Mode.DIFF:
        from .output.diff import write_diff

        write_diff(report.changes, out)
    elif piped and mode is not Mode.CHECK:
        out.data(report.changes[0].after if report.changes else next(iter(piped.values())))
    elif report.changes:
        from ..source.writing import write_all

        write_all(report.changes)

    # Standard output holds one thing only: a diff, a program, or the findings.
    taken = mode is Mode.DIFF or (piped and mode is not Mode.CHECK)
    with destination(arguments.output_file, err if taken else out) as terminal:
        _print(report, projects, arguments, terminal, err)
    if arguments.diagram is not None:
        write_diagram(arguments.diagram, report)
    unfinished = report.findings or (mode is Mode.DIFF and report.changes)
    return FINDINGS if unfinished and not arguments.exit_zero else CLEAN


def _print(
    report: Report, projects: Sequence[Project], arguments: Namespace, out: Terminal, err: Terminal
) -> None:
    printer = Printer(report, projects, arguments.output_format)
    prose = out if arguments.output_format in TEXT_FORMATS else err
    if arguments.show_processes:
        printer.processes(prose)
    if arguments.statistics:
        printer.statistics(out)
    elif arguments.mode is not Mode.DIFF:
        printer.findings(out)
    if not arguments.quiet:
        printer.summary(prose, arguments.mode)


def _serve(arguments: Namespace) -> int:
    if find_spec("pygls") is None:
        raise UsageError("--lsp needs pygls: install torchmp-lint[lsp]")
    from ..driver.session import Session
    from .editor.server import Server

    # A fork is not safe beside the threads that read the editor's messages.
    resources = replace(resources_of(arguments), jobs=1)
    session = Session(isolated=arguments.isolated, resources=resources)
    return Server(session, options_of(arguments)).serve()


def _explain(selector: str, out: Terminal) -> None:
    from ..rules import RULES
    from .output.rule_pages import rule_page

    prefix = code_prefix(selector.upper() if selector.upper() in RULES else selector, rule_names())
    rules = [rule for code, rule in sorted(RULES.items()) if code.startswith(prefix)]
    out.markdown("\n".join(map(rule_page, rules)))


def _vendor(arguments: Namespace, out: Terminal) -> None:
    from .vendoring import vendor_runtime

    wanted = absolute(arguments.vendor_runtime)
    config = None if arguments.isolated else Configs().nearest(str(wanted))
    root = project_root([wanted if wanted == Path.cwd() else wanted.parent])
    settings = settings_for(config, options_of(arguments), root, rule_names)
    folder, module = vendor_runtime(wanted, root, settings)
    out.lines([[f"Copied the runtime to {file_name(folder)}."]])
    if module != settings.runtime_module:
        advice = "For fixes to import it, put this in pyproject.toml:"
        out.lines([[advice], [], ["[tool.torchmp-lint]"], [f'runtime-module = "{module}"']])
