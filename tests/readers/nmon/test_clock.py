import re
from datetime import UTC, datetime, timedelta

import pytest

from phasecast.schemas.errors import PhasecastError
from tests.support.encodings import read_samples
from tests.support.metric_files import make_nmon_header, make_nmon_snapshot

START = datetime(2025, 3, 4, 23, 59, 58, tzinfo=UTC)
TIMES = [START + timedelta(seconds=second) for second in range(4)]


def write_file(path, row_format, header_date):
    header = make_nmon_header().replace("14-NOV-2023", header_date)
    snapshots = (
        re.sub(r"(ZZZZ,T\d+,).*", rf"\g<1>{time:{row_format}}", make_nmon_snapshot(number))
        for number, time in enumerate(TIMES, 2)
    )
    path.write_text(header + "".join(snapshots))
    return path


@pytest.mark.parametrize(
    ("row_format", "header_date", "name"),
    [
        ("%H:%M:%S,%m/%d/%y", "04-MAR-2025", "a.nmon"),
        ("%H:%M:%S,%d/%m/%y", "04-MAR-2025", "a.nmon"),
        ("%H:%M:%S,%y/%m/%d", "04-MAR-2025", "a.nmon"),
        ("%-I:%M:%S %p,%-m/%-d/%Y", "4-Mar-25", "a.nmon"),
        ("%H:%M:%S,%m/%d/%y", "03/04/25", "a_250304_2359.nmon"),
        ("%H:%M:%S,%d.%m.%Y", "04.03.2025", "a.nmon"),
        ("%H:%M:%S,%Y-%m-%d", "2025-03-04", "a.nmon"),
        ("%H:%M:%S,%Y/%m/%d", "2025/03/04", "a.nmon"),
        ("%H:%M:%S,%d %b %Y", "", "a.nmon"),
        ("%H:%M:%S", "04/03/25", "aix.nmon"),
    ],
)
def test_date_spellings_yield_the_same_times(row_format, header_date, name, tmp_path):
    samples = read_samples(write_file(tmp_path / name, row_format, header_date))
    assert [sample.time_ms for sample in samples] == [time.timestamp() * 1000 for time in TIMES]


def test_ambiguous_date_raises_with_both_readings(tmp_path):
    with pytest.raises(PhasecastError, match="'03/04/25' is either 2025-04-03 or 2025-03-04"):
        read_samples(write_file(tmp_path / "a.nmon", "%H:%M:%S,%m/%d/%y", "03/04/25"))


def test_unknown_date_spelling_raises_and_is_quoted(tmp_path, caplog):
    with pytest.raises(PhasecastError, match="no usable data"):
        read_samples(write_file(tmp_path / "a.nmon", "%H:%M:%S,%d-Mrz-%y", "04-Mrz-25"))
    assert "23:59:58,04-Mrz-25" in caplog.text
