"""Runs the `feedline` command in this process."""

import json

from typer.testing import CliRunner

from feedline.cli.app import app


def feedline(*arguments, status=0):
    """The result of a command line, which must end with `status`."""
    result = CliRunner().invoke(app, [str(each) for each in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def strict_json(text):
    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def facts(*arguments, status=0):
    """What the command prints with `--json`."""
    return strict_json(feedline(*arguments, "--json", status=status).stdout)


def failure(*arguments):
    """The one line with which the command fails."""
    (line,) = feedline(*arguments, status=1).stderr.splitlines()
    return line
