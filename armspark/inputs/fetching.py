"""Have Spark fetch files' bytes through Hadoop, and parse them as if a task had opened the files.

Spark hands over a small file as one value. A large one would not fit in memory, so it comes as lines, which
the task puts back together in a temporary file. Any bytes can be cut at line ends, be they text or not.
"""

from __future__ import annotations

import codecs
import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby, pairwise
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armspark.arrow import get_string_buffers
from armspark.engine.base import Flow
from armspark.engine.factory import require_spark_engine
from armspark.engine.spark.engine import SparkEngine
from armspark.engine.spark.frames import SparkFrame
from armspark.inputs.file_scan import Folder, Split
from armspark.inputs.log_files import LogFile, changed_while_read, reading
from armspark.io.errors import raise_for_storage_failure
from armspark.io.file_system import get_uri_key

Read = Callable[[Split, pa.NativeFile], Iterator[pa.RecordBatch]]
# A path on every line would cost more than the line. So a piece goes by its file's size, by the file's place
# among those of that size, and by where Spark cut the file.
Key = tuple[int, int, int]

_HEAD_BYTES = 1 << 16
_BATCH_BYTES, _BATCH_LINES = 8 << 20, (100, 10_000)


@dataclass(frozen=True)
class _Piece:
    """The lines that Spark gives for some splits: the file's bytes from ``start`` to ``end``."""

    splits: Sequence[Split]
    line_end: bytes
    line_bytes: int  # a guess, from the file's head
    offset: int  # where Spark cuts the file; it starts with the next line
    start: int
    end: int
    rest: bytes = b""  # what follows those lines up to the split's end, as when a quoted value goes on


def fetched(folder: Folder, splits: Sequence[Split], read: Read, *, count_bytes: bool) -> Flow[Any]:
    """Return what ``read`` gives for each split. ``count_bytes`` tells that splits are ranges of bytes."""
    engine = require_spark_engine(folder.engine, "tasks cannot open its files")
    of_file = defaultdict[str, list[Split]](list)
    for split in splits:
        of_file[split.file.path].append(split)
    small = {path: own for path, own in of_file.items() if own[0].file.size <= engine.tuning.max_split_bytes}
    large = [own[0].file for path, own in of_file.items() if path not in small]
    cut = folder.of_each(lambda file: _pieces(folder, of_file[file.path], count_bytes), large)
    frames, pieces = _line_frames(engine, folder, cut)
    if small:
        contents = SparkFrame.from_files(engine, list(small), "binaryFile", None, "", folder.origin)
        no_key = dict.fromkeys(("size", "place", "offset"), "0L")
        frames.append(contents.select_columns(no_key | {"path": "path", "bytes": "content"}))
    rows = SparkFrame.concat_frames(frames).set_split_size(folder.block_bytes) if pieces else frames[0]
    whole = {get_uri_key(engine.file_system.to_uri(path)): own for path, own in small.items()}
    # Batches of a number of rows are three times as fast as those of a size, but a row may be a whole file.
    is_narrow = (
        pieces and sum(own[0].file.size for own in small.values()) <= 2 * engine.tuning.max_split_bytes
    )
    longest = max((piece.line_bytes for piece in pieces.values()), default=1)
    batch_lines = int(np.clip(_BATCH_BYTES // longest, *_BATCH_LINES))
    return rows.to_lazy_table(batch_lines if is_narrow else None).batches.map_partitions(
        partial(_parse, read, whole, pieces, folder.origin)
    )


def _pieces(folder: Folder, splits: Sequence[Split], count_bytes: bool) -> list[_Piece]:
    file, step = splits[0].file, folder.block_bytes
    with reading(file.path), folder.engine.file_system.open_file(file.path) as raw:
        head = raw.read(_HEAD_BYTES)
        start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0  # Hadoop drops it
        line_bytes = 1 + _HEAD_BYTES // max(1, head.count(b"\n") or head.count(b"\r"))
        if len(splits) == 1 or not count_bytes:
            line_end = b"\r" if b"\r" in head and b"\n" not in head else b"\n"
            return [_Piece(splits, line_end, line_bytes, 0, start, file.size)]
        pieces = []
        for number, split in enumerate(splits):
            cut = min(file.size, (number + 1) * step)
            raw.seek(cut)
            line, line_end, rest = raw.read(split.end - cut).partition(b"\n")
            pieces.append(
                _Piece([split], b"\n", line_bytes, number * step, start, cut + len(line + line_end), rest)
            )
            start = pieces[-1].end
    # A last block that is too short to show a record's start has gone to the piece before it.
    return [*pieces, _Piece([], b"\n", line_bytes, len(splits) * step, start, file.size)]


def _line_frames(
    engine: SparkEngine, folder: Folder, files: Iterable[Sequence[_Piece]]
) -> tuple[list[SparkFrame], dict[Key, _Piece]]:
    """Return a frame for each way of reading that the files need, and the pieces by their keys."""
    pieces = dict[Key, _Piece]()
    sizes = Counter[int]()
    alike = defaultdict[tuple, list[str]](list)
    for own in files:
        file, is_cut = own[0].splits[0].file, len(own) > 1
        place = sizes[file.size]
        sizes[file.size] += 1
        pieces |= {(file.size, place, piece.offset): piece for piece in own}
        ending = "" if is_cut else os.path.splitext(file.path)[1]  # noqa: PTH122
        # Hadoop keeps a file whole by its ending. The blocks of one that has none are joined again.
        alone = "" if is_cut or ending else file.path
        alike[place, own[0].line_end, is_cut, ending, alone].append(file.path)
    frames = []
    for (place, line_end, is_cut, ending, alone), paths in alike.items():
        lines = SparkFrame.from_text_files(
            engine, paths, line_end.decode(), ending, folder.origin
        ).select_columns(
            {
                "size": "_metadata.file_size",
                "place": f"{place}L",
                "offset": "_metadata.file_block_start" if is_cut else "0L",
                "path": "CAST(NULL AS STRING)",
                "bytes": "CAST(value AS BINARY)",
            }
        )
        frames.append(lines.merge_partitions() if alone else lines)
    return frames, pieces


def _parse(
    read: Read,
    whole: Mapping[tuple[str, str], Sequence[Split]],
    pieces: Mapping[Key, _Piece],
    origin: str,
    batches: Iterator[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    def parsed(splits: Sequence[Split], raw: pa.NativeFile) -> Iterator[pa.RecordBatch]:
        with reading(splits[0].file.path):
            yield from chain.from_iterable(read(split, raw) for split in splits)

    for key, runs in groupby(chain.from_iterable(map(_runs, batches)), itemgetter(0)):
        if not key[0]:
            for path, content in (
                row for _, run in runs for row in zip(run["path"], run["bytes"], strict=True)
            ):
                splits, data = whole[get_uri_key(path.as_py())], content.as_buffer()
                if data.size != splits[0].file.size:
                    raise changed_while_read([splits[0].file.path])
                yield from parsed(splits, pa.BufferReader(data))
        elif key not in pieces:
            raise changed_while_read([origin])
        elif (piece := pieces[key]).splits:
            with _joined(piece, piece.splits[0].file, (run["bytes"] for _, run in runs)) as raw:
                yield from parsed(piece.splits, raw)


def _runs(batch: pa.RecordBatch) -> Iterator[tuple[Key, pa.RecordBatch]]:
    """Cut a batch where its key changes."""
    keys = np.stack([column.to_numpy() for column in batch.columns[:3]])
    starts = np.flatnonzero(np.diff(keys, prepend=-1).any(axis=0)).tolist()
    for start, end in pairwise([*starts, len(batch)]):
        yield tuple(keys[:, start].tolist()), batch[start:end]


@contextmanager
def _joined(piece: _Piece, file: LogFile, lines: Iterator[pa.Array]) -> Iterator[pa.NativeFile]:
    """Give a file of the real one's size that has the piece in its place. The rest takes no room on disk."""
    folder = os.environ.get("SPARK_LOCAL_DIRS", "").partition(",")[0] or tempfile.gettempdir()
    with tempfile.TemporaryFile(dir=folder) as copy:
        try:
            copy.write(codecs.BOM_UTF8[: 0 if piece.offset else piece.start])
            copy.seek(piece.start)
            for some in lines:
                offsets, data = get_string_buffers(pc.binary_join_element_wise(some, b"", piece.line_end))
                copy.write(data[offsets[0] : offsets[-1]].data)
            if not 0 <= copy.tell() - piece.end <= (piece.end == file.size):  # the last line may have no end
                raise changed_while_read([file.path])
            copy.write(piece.rest)
            copy.truncate(file.size)
        except OSError as error:
            raise_for_storage_failure(error, f"Spark's scratch directory {folder}")
            raise
        copy.seek(0)
        yield pa.PythonFile(copy, "r")
