"""Secrets and control characters stay out of errors and log lines."""

import os

import pytest

from tests.support.commands import run_phasecast
from tests.support.metric_files import make_nmon_file

NAME = os.fsdecode(b"caf\xc3\xa9\x1b]0;title\x07\xc2\x9b\r\n\xff.nmon")
ESCAPED_NAME = "café\\x1b]0;title\\x07\\x9b\\r\\n\\udcff.nmon"


def test_error_escapes_a_file_name(tmp_path):
    stderr = run_phasecast("replay", tmp_path / NAME, fails=True).stderr
    assert ESCAPED_NAME in stderr
    assert stderr.removesuffix("\n").isprintable()


def test_warning_escapes_a_file_name(tmp_path):
    (tmp_path / "good.nmon").write_text(make_nmon_file())
    (tmp_path / NAME).write_text("text\n")
    stderr = run_phasecast("collect", "nmon", tmp_path, "--cluster=c", "--stdout").stderr
    assert ESCAPED_NAME in stderr
    assert stderr.removesuffix("\n").isprintable()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["doctor", "--brokers=SASL_SSL://me:hun/ter@127.0.0.1:1"], "sasl_password"),
        (["collect", "yarn", "--cluster=c", "--url=http://me:hun/ter"], "not a valid URL"),
        (["collect", "yarn", "--cluster=c", "http://me:hun/ter@127.0.0.1:1"], "extra argument"),
        (["collect", "yarn", "--cluster=c", "127.0.0.1:1?token=hun/ter"], "extra argument"),
    ],
)
def test_error_omits_a_secret_in_an_argument(arguments, expected):
    result = run_phasecast(*arguments, fails=True)
    assert expected in result.stderr
    assert "hun" not in result.stdout + result.stderr
