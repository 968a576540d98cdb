"""The `shortlist` command. Subcommands are imported lazily, so that `--help` loads no numerical library."""

import atexit
import errno
import gc
import io
import os
import sys
from collections.abc import Sequence

from shortlist.cli.arguments import format_flags, parse_arguments
from shortlist.cli.terminal import print_message
from shortlist.messages.errors import InputError
from shortlist.messages.notes import FixableInputError
lazy from shortlist import launcher
lazy from shortlist.cli.deployment_commands import run_sql, run_workbook
lazy from shortlist.cli.evaluate_command import run_evaluate
lazy from shortlist.cli.predict_command import run_predict
lazy from shortlist.cli.select_command import run_select

EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line `arguments` (by default `sys.argv[1:]`), and return the exit status.

    Errors that the user can correct are printed to standard error, without a traceback.
    """
    # Otherwise the interpreter spends half a second at exit collecting the libraries' objects.
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        try:
            return _run_command(list(sys.argv[1:] if arguments is None else arguments))
        finally:
            sys.stdout.flush()
    except InputError as error:
        print_message(f"shortlist: {error}")
        if isinstance(error, FixableInputError):
            for fix in error.suggested_fixes:
                print_message(f"  {fix.action}: {format_flags(fix.change)}")
        return EXIT_BAD_INPUT
    except MemoryError:
        print_message("shortlist: There is not enough memory for this table. Use fewer rows or columns.")
        return EXIT_BAD_INPUT
    except KeyboardInterrupt:
        print_message("shortlist: Stopped.")
        return EXIT_INTERRUPTED
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.ENOSPC):
            raise
        # Redirect standard output, because Python flushes it again at exit and would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno == errno.EPIPE:
            return EXIT_BROKEN_PIPE
        print_message("shortlist: The disk is full, so the output is incomplete. Free some space, and run it again.")
        return EXIT_BAD_INPUT


def _run_command(arguments: list[str]) -> int:
    """Parse `arguments`, dispatch to the subcommand, and return its exit status."""
    command, options = parse_arguments(arguments)
    match command:
        case "app":
            return launcher.launch_app(options["streamlit_flags"], options["data"])
        case "select":
            run_select(**options)
        case "evaluate":
            run_evaluate(**options)
        case "predict":
            run_predict(**options)
        case "sql":
            run_sql(**options)
        case "workbook":
            run_workbook(**options)
    return 0
