"""Splitting of concatenated nmon files, whose parts must be merged by time rather than chained."""

from contextlib import ExitStack
from dataclasses import replace
from itertools import chain, pairwise

from phasecast.readers import files
from phasecast.readers.archives import create_temp_directory
from phasecast.readers.recording import InputFile

_FIRST_ROW = b"AAA,progname,"


def split_concatenated_file(file: InputFile) -> list[InputFile]:
    """Write each nmon file in `file` to a temporary file. Return [] if there is only one."""
    if not _has_second_header(file):
        return []
    directory = create_temp_directory()
    parts: list[InputFile] = []
    with ExitStack() as stack:
        output, has_sections = None, False
        blocks = files.limit_line_length(files.read_blocks(file.path), file.name)
        for line in filter(None, files.split_lines(blocks, last=False)):
            if not output or (_FIRST_ROW in line and has_sections):
                stack.close()
                number = len(parts) + 1
                name = f"{file.name} (part {number})"
                parts.append(replace(file, path=directory / str(number), name=name))
                output = stack.enter_context(parts[-1].path.open("wb"))
                has_sections = False
            has_sections = has_sections or line.startswith(b"CPU_ALL")
            # After a truncated part, the next header starts in the middle of a line.
            output.write(line[max(line.find(_FIRST_ROW), 0) :] + b"\n")
    return parts


def _has_second_header(file: InputFile) -> bool:
    header_count, overlap = 0, len(_FIRST_ROW) - 1
    blocks = files.read_blocks(file.path, ignore_errors=True)
    for previous, block in pairwise(chain([b""], blocks)):
        header_count += block.count(_FIRST_ROW)
        header_count += _FIRST_ROW in previous[-overlap:] + block[:overlap]
    return header_count > 1
