import os

from phasecast.collectors.tail import Tail


def read_lines(tail):
    return b"".join(tail.read_blocks()).split()


def test_each_line_is_read_once_across_two_rotations(tmp_path):
    log = tmp_path / "rm.log"
    log.write_text("1\n")
    tail = Tail(log)
    assert read_lines(tail) == [b"1"]
    for number, text in ((2, "1\n2\n"), (1, "3\n")):
        log.write_text(text)
        os.utime(log, (1000 - number, 1000 - number))
        log.rename(tmp_path / f"rm.log.{number}")
    log.write_text("4\n")
    assert (read_lines(tail), read_lines(tail)) == ([b"2", b"3", b"4"], [])


def test_truncated_file_is_read_from_its_start(tmp_path):
    (log := tmp_path / "rm.log").write_text("1\n2\n")
    tail = Tail(log)
    read_lines(tail)
    log.write_text("3\n")
    assert read_lines(tail) == [b"3"]
