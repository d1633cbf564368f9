"""Real third-party files. They are kept outside the project, in ../shared/data."""

import json

import pytest

from tests.support.commands import ROOT

DATA = ROOT.parent / "shared" / "data"
EXPECTED = json.loads((DATA / "expected.json").read_text()) if DATA.exists() else {}


def parametrize_public_files(prefix):
    """Parametrize over the files that start with `prefix`. Without the data, pytest skips."""
    return pytest.mark.parametrize("name", [name for name in EXPECTED if name.startswith(prefix)])
