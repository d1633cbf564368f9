import pytest
from hypothesis import given
from hypothesis import strategies as st

from phasecast.schemas.urls import append_path, redact_credentials, redact_text


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("sftp://me:hunter2@host/logs", "sftp://host/logs"),
        ("https://token@host/logs", "https://host/logs"),
        ("s3a://key:ab/cd+ef@bucket/logs", "s3a://bucket/logs"),
        ("https://me:12/34@host/logs", "https://host/logs"),
        ("https://me@corp.example:a/b@host/logs", "https://host/logs"),
        ("https://host:8443/log?user=a@b.example&sig=x#y", "https://host:8443/log"),
        ("https://host/log#token@x", "https://host/log"),
        ("http://history:18080/log?user=a@b.example&sig=x", "http://history:18080/log"),
        ("https://me:a/b?c=d@host/log", "https://host/log"),
        ("simplecache::https://me:x@host/log?sig=y", "simplecache::https://host/log"),
    ],
)
def test_credentials_are_removed(url, expected):
    assert redact_credentials(url) == expected
    assert redact_text(f"url='{url}' failed") == f"url='{expected}' failed"


@pytest.mark.parametrize(
    "url",
    [
        "/logs/a?b#c@d",
        "file:///logs/a#b",
        "hdfs://namenode:8020/user/etl@REALM/logs",
        "abfss://container@account.example/logs",
        "https://host.example:8443/logs/a@b",
        "http://[::1]:18080/a@b",
    ],
)
def test_location_without_credentials_is_unchanged(url):
    assert redact_credentials(url) == url


@given(st.text("S1/@:?#%+[", min_size=1, max_size=12), st.sampled_from(["", "?sig=S", "#S"]))
def test_any_password_is_removed(password, query):
    assert redact_credentials(f"https://me:{password}@host:1/log{query}") == "https://host:1/log"


def test_path_is_appended_before_the_query():
    assert append_path("https://host/logs/?sig=a/", "/app") == "https://host/logs/app?sig=a/"
