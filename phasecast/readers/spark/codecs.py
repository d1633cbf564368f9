"""Spark's compression codecs. LZ4, Snappy and LZF use Java's stream framings."""

import gzip
import io
import struct
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from functools import partial
from typing import Any, BinaryIO

import cramjam
import lzf

_BLOCK_BYTES = 1 << 18
_MAX_FRAME_BYTES = 64 << 20
_SNAPPY_MAGIC = b"\x82SNAPPY\x00"
_LZ4_METHOD_RAW = 0x10


class FrameError(Exception):
    """A frame of LZ4, Snappy or LZF is corrupt."""


CODEC_ERRORS = (
    EOFError,
    FrameError,
    cramjam.DecompressionError,
    gzip.BadGzipFile,
    zlib.error,
    zstd.ZstdError,
)


def decompress_blocks(stream: Any) -> Iterator[bytes]:
    """Yield the decompressed content of `stream` in blocks. Its magic bytes select the codec.

    Truncated or corrupt data raises one of `CODEC_ERRORS`.
    """
    file = io.BufferedReader(stream)
    header = file.peek(8)
    readers = (reader for magic, reader in _READER_BY_MAGIC.items() if header.startswith(magic))
    return next(readers, _read_uncompressed)(file)


def _read_uncompressed(file: BinaryIO) -> Iterator[bytes]:
    return iter(partial(file.read, _BLOCK_BYTES), b"")


def _read_gzip(file: BinaryIO) -> Iterator[bytes]:
    return iter(partial(gzip.open(file).read1, _BLOCK_BYTES), b"")


def _read_zstd(file: BinaryIO) -> Iterator[bytes]:
    return iter(partial(zstd.ZstdFile(file).read1, _BLOCK_BYTES), b"")


def _read_lz4(file: BinaryIO) -> Iterator[bytes]:
    while header := file.read(21):
        token, compressed_size, size = struct.unpack("<8xBII4x", _require_size(header, 21))
        block = _read_frame(file, compressed_size)
        if token & 0xF0 == _LZ4_METHOD_RAW:
            yield block
        else:
            yield bytes(cramjam.lz4.decompress_block(block, output_len=_check_frame_size(size)))


def _read_snappy(file: BinaryIO) -> Iterator[bytes]:
    while header := file.read(4):
        if header == _SNAPPY_MAGIC[:4]:  # a 16-byte stream header
            _read_frame(file, 12)
        else:
            block = _read_frame(file, int.from_bytes(_require_size(header, 4)))
            _check_frame_size(cramjam.snappy.decompress_raw_len(block))
            yield bytes(cramjam.snappy.decompress_raw(block))


def _read_lzf(file: BinaryIO) -> Iterator[bytes]:
    while header := file.read(5):
        is_compressed, block_size = struct.unpack(">2xBH", _require_size(header, 5))
        size = int.from_bytes(_read_frame(file, 2)) if is_compressed else 0
        block = _read_frame(file, block_size)
        try:
            yield bytes(lzf.decompress(block, size)) if is_compressed else block
        except (ValueError, TypeError) as error:  # it returns None if `size` is too small
            raise FrameError("an LZF block is corrupt") from error


def _read_frame(file: BinaryIO, size: int) -> bytes:
    return _require_size(file.read(_check_frame_size(size)), size)


def _require_size(data: bytes, size: int) -> bytes:
    if len(data) < size:
        raise EOFError("the last frame is truncated")
    return data


def _check_frame_size(size: int) -> int:
    if size > _MAX_FRAME_BYTES:
        raise FrameError(f"block size {size:,} exceeds the limit of {_MAX_FRAME_BYTES:,} bytes")
    return size


_READER_BY_MAGIC: dict[bytes, Callable[[BinaryIO], Iterator[bytes]]] = {
    b"\x28\xb5\x2f\xfd": _read_zstd,
    b"\x1f\x8b": _read_gzip,
    b"LZ4Block": _read_lz4,
    _SNAPPY_MAGIC: _read_snappy,
    b"ZV": _read_lzf,
}
