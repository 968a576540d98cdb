"""Partitions of delimited text files. A large file is split into blocks at record boundaries."""

import bz2
import gzip
import lzma
from codecs import BOM_UTF16_LE
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa

from shortlist.io.formats.delimited import read_delimited
from shortlist.io.formats.delimited_body import DelimitedBody
from shortlist.io.formats.format_detection import translate_parser_errors
from shortlist.io.grid_conversion import convert_grid
from shortlist.io.options import ReadOptions
from shortlist.io.text_grid import TextGrid
from shortlist.messages.errors import InputError
from shortlist.messages.log import MessageLog
from shortlist.messages.notes import DataNote, DataNoteTopic
from shortlist.partitioned.input.partitions import Partition, PartitionChunk, guard_parser
from shortlist.utils.progress import ignore_progress

BLOCK_CHARACTERS = 24_000_000
# The reader rejects longer cells, so a quote that stays open for longer is unmatched.
MAX_CELL_CHARACTERS = 140_000
DECOMPRESSORS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


class TextFileLayout(NamedTuple):
    """The format of a large file, detected from its first block. `header` is None if it has no header row."""

    encoding: str
    separator: str | None
    header: list[str] | None
    column_count: int
    encoding_notes: tuple[DataNote, ...]


class BlockLocation(NamedTuple):
    """The position of a block: its `seek` offset, its one-based first line, and its length in characters."""

    offset: int
    first_line: int
    length: int


class RecordBlock(NamedTuple):
    """The `text` of consecutive whole records, with its `seek` offset and its one-based first line."""

    offset: int
    first_line: int
    text: str

    @property
    def location(self) -> BlockLocation:
        """The position from which the block can be read again."""
        return BlockLocation(self.offset, self.first_line, len(self.text))


@dataclass(frozen=True, eq=False)
class TextPartition(Partition):
    """A small text file, one block of a large file, or a whole compressed file, which is not seekable.

    Attributes:
        path: The file.
        hive_keys: Constant columns from directory names.
        layout: The file's format; None for a small file, which is parsed in one piece.
        location: The block to read; None for the whole file.
    """

    path: Path
    hive_keys: Mapping[str, str]
    layout: TextFileLayout | None = None
    location: BlockLocation | None = None

    def read_chunks(
        self, options: ReadOptions, columns: tuple[str, ...] | None, log: MessageLog
    ) -> Iterator[PartitionChunk]:
        """Yield a chunk of `columns` for each block that has data rows, typed according to `options`.

        Notes and repairs are recorded in `log`.
        """
        for header, grid in self._iter_grids(options, log):
            if not grid.row_count:
                continue
            header = header or [f"column {i + 1}" for i in range(len(grid.columns))]
            hive_keys = {name: value for name, value in self.hive_keys.items() if name not in header}
            key_columns = [pa.chunked_array([pa.repeat(value, grid.row_count)]) for value in hive_keys.values()]
            names = [*header, *hive_keys]
            grid = replace(grid, columns=[*grid.columns, *key_columns])
            try:
                frame = convert_grid(names, grid, options, columns, log, ignore_progress)
            except InputError as error:
                if error.code != "no_data_rows":
                    raise
            else:
                yield PartitionChunk(frame, names, dict(zip(names, grid.columns, strict=True)))

    def _iter_grids(self, options: ReadOptions, log: MessageLog) -> Iterator[tuple[list[str] | None, TextGrid]]:
        """Yield the header and the cells of each block, parsed with `options`, recording notes in `log`."""
        layout = self.layout
        if layout is None:
            yield read_delimited(self.path.read_bytes(), options, log, ignore_progress)
            return
        log.resolved_options["separator"] = layout.separator
        for note in layout.encoding_notes:
            log.add_note(note.text, topic=note.topic)
        for _, first_line, text in self._iter_blocks(layout.encoding):
            if first_line == 1:
                yield read_delimited(text.encode(), replace(options, encoding="utf-8"), log, ignore_progress)
            else:
                separator = layout.separator or ","
                body = DelimitedBody(text.encode(), 0, separator, layout.column_count, first_line, first_line)
                yield layout.header, body.parse_rows(log, ignore_progress, pad_rows=options.keep_all_rows)

    def _iter_blocks(self, encoding: str) -> Iterator[RecordBlock]:
        """Yield the block at `location`, or every block of the file, decoded with `encoding`."""
        if self.location is None:
            yield from read_blocks(self.path, encoding)
            return
        with self.path.open(encoding=encoding, newline="") as stream:
            stream.seek(self.location.offset)
            text = stream.read(self.location.length)
        yield RecordBlock(self.location.offset, self.location.first_line, text)


def split_text_file(path: Path, label: str, hive_keys: Mapping[str, str], options: ReadOptions) -> list[Partition]:
    """Split the text file at `path` into a partition per block, detecting its layout with `options`.

    A small or compressed file is one partition. Each partition gets `label`, the file's name in messages,
    and `hive_keys`, the column values from the `key=value` directories in its path.
    """
    is_compressed = path.suffix.lower() in DECOMPRESSORS
    if not is_compressed and path.stat().st_size <= BLOCK_CHARACTERS:
        return [TextPartition(label, path, hive_keys)]
    prefix = _read_prefix(path)
    if not prefix:
        return []
    log = MessageLog()
    # Only the detected encoding is needed, and the prefix may end inside a record.
    with suppress(InputError):
        read_delimited(prefix, options, log, ignore_progress)
    encoding = log.resolved_options.get("encoding", "utf-8")
    encoding_notes = tuple(note for note in log.notes if note.topic is DataNoteTopic.ENCODING)

    blocks = read_blocks(path, encoding)
    first_block = next(blocks)
    header, grid = read_delimited(first_block.text.encode(), replace(options, encoding="utf-8"), log, ignore_progress)
    layout = TextFileLayout(encoding, log.resolved_options["separator"], header, len(grid.columns), encoding_notes)
    if is_compressed:
        return [TextPartition(label, path, hive_keys, layout)]
    locations = [first_block.location, *(block.location for block in blocks)]
    return [TextPartition(label, path, hive_keys, layout, location) for location in locations]


def _open_decompressed(path: Path, mode: str, **open_options: Any) -> IO[Any]:
    """Open `path` in `mode`, decompressing it if its suffix is in `DECOMPRESSORS`.

    `open_options` are passed to the function that opens the file.
    """
    return DECOMPRESSORS.get(path.suffix.lower(), open)(path, mode, **open_options)


def _read_prefix(path: Path) -> bytes:
    """Return about the first `BLOCK_CHARACTERS` bytes of `path`, extended to the end of a line."""
    with _open_decompressed(path, "rb") as stream, translate_parser_errors("file"):
        prefix = stream.read(BLOCK_CHARACTERS // 4 * 4) + stream.readline(MAX_CELL_CHARACTERS)
        if prefix.startswith(BOM_UTF16_LE):
            # Complete the last two-byte code unit.
            prefix += stream.read(len(prefix) % 2)
    return prefix


def read_blocks(path: Path, encoding: str) -> Iterator[RecordBlock]:
    """Iterate over the blocks of `path`, decoded with `encoding`. A corrupt file raises `InputError`."""
    return guard_parser(_split_into_blocks(path, encoding), "file")


def _split_into_blocks(path: Path, encoding: str) -> Iterator[RecordBlock]:
    """Yield `path`, decoded as `encoding`, in blocks of whole records.

    A short final block is appended to the previous one, so that the reader can recognize a totals row in it.
    """
    with _open_decompressed(path, "rt", encoding=encoding, newline="") as stream:
        try:
            block = RecordBlock(stream.tell(), 1, _read_whole_records(stream))
            while block.text:
                line_count = block.text.count("\n") or block.text.count("\r")
                next_block = RecordBlock(stream.tell(), block.first_line + line_count, _read_whole_records(stream))
                if len(next_block.text) < BLOCK_CHARACTERS // 10:
                    yield block._replace(text=block.text + next_block.text)
                    return
                yield block
                block = next_block
        except UnicodeError:
            raise InputError(
                f"Part of the file is not valid {encoding} text. Set `encoding` to the file's encoding.",
                code="wrong_encoding",
            ) from None


def _read_whole_records(stream: IO[str]) -> str:
    """Read about `BLOCK_CHARACTERS` characters from `stream`, up to a line end that is outside quotes."""
    text = stream.read(BLOCK_CHARACTERS) + stream.readline(BLOCK_CHARACTERS)
    quote_count = text.count('"')
    continuation = ""
    while quote_count % 2 and len(continuation) < MAX_CELL_CHARACTERS:
        line = stream.readline(BLOCK_CHARACTERS)
        if not line:
            break
        quote_count += line.count('"')
        continuation += line
    return text + continuation
