import pytest

from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.settings import load_settings


def test_precedence_is_options_then_variables_then_file(tmp_path, monkeypatch):
    file = tmp_path / "phasecast.toml"
    file.write_bytes(b'\xef\xbb\xbfbrokers = "a:1"\r\nprefix = "file"\r\ngrace_s = 3\r\n')
    monkeypatch.setenv("PHASECAST_BROKERS", "b:1")
    monkeypatch.setenv("PHASECAST_PREFIX", "variable")
    monkeypatch.setenv("PHASECAST_WELCH_WEIGHTS", "cpu_pct=2, iowait_pct=0")
    settings = load_settings(file, brokers="c:1")
    assert (settings.brokers, settings.prefix, settings.grace_s) == ("c:1", "variable", 3)
    assert settings.welch_weights == {"cpu_pct": 2, "iowait_pct": 0}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('broker = "a:1"', "broker"),
        ("horizon = 0", "horizon"),
        ("welch_weights.cpu = 1", "cpu_pct"),
        ('security_protocol = "SASL_SSL"', "sasl_username"),
        ("brokers = a:1", "line 1"),
    ],
)
def test_error_identifies_the_invalid_setting(tmp_path, text, expected):
    (tmp_path / "file").write_text(text)
    with pytest.raises(PhasecastError, match=expected):
        load_settings(tmp_path / "file")


def test_repr_omits_the_password():
    assert "hunter2" not in repr(load_settings(sasl_password="hunter2"))


@pytest.mark.parametrize("password", [b"pass\xa7", b"pass\x07"])
def test_unreadable_file_error_quotes_no_part_of_the_password(tmp_path, password):
    (tmp_path / "file").write_bytes(b'sasl_password = "%s"' % password)
    with pytest.raises(PhasecastError) as caught:
        load_settings(tmp_path / "file")
    assert "0xa7" not in str(caught.value)
    assert "x07" not in str(caught.value)
