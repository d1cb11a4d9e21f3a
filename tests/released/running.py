"""Runs the command in this process, through the entry point that is installed."""

import contextlib
import io
import json
import sys
from typing import NamedTuple
from unittest import mock

import pandas  # noqa: F401 (`main` hides it unless it is imported, and PyArrow would remember)

from arrowtok.cli import main


class Result(NamedTuple):
    stdout: str
    stderr: str

    def json(self):
        return json.loads(self.stdout)


def run(*arguments, status=0):
    with (
        mock.patch.object(sys, "argv", ["arrowtok", *map(str, arguments)]),
        mock.patch.object(sys, "meta_path", [*sys.meta_path]),
        contextlib.redirect_stdout(io.StringIO()) as stdout,
        contextlib.redirect_stderr(io.StringIO()) as stderr,
    ):
        try:
            ended = main()
        except SystemExit as exit:
            ended = exit.code
    assert (ended or 0) == status, stderr.getvalue()
    return Result(stdout.getvalue(), stderr.getvalue())
