"""Text of one basket a line as a source."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armspark.arrow import decode_dictionary
from armspark.config.sections import InputConfig
from armspark.errors import ErrorCode, InputError
from armspark.inputs import delimited, quoting
from armspark.inputs.basket_shape import Shape, shape_of
from armspark.inputs.file_scan import Columns, Folder, Parsed
from armspark.inputs.list_cells import items_of, lists_in
from armspark.inputs.names import ITEMS
from armspark.inputs.source import Wanted
from armspark.inputs.text import Decoding, Text, TextFiles
from armspark.text import format_list

logger = logging.getLogger(__name__)


class BasketFiles(TextFiles):
    is_text = True

    def __init__(self, folder: Folder, decoding: Decoding, config: InputConfig) -> None:
        super().__init__(folder, decoding, _BasketParser(config))
        if not self._files:
            raise folder.no_rows()
        with self._open(largest := max(self._files, key=lambda file: file.size)) as text:
            usual = shape_of(text.head, largest, config)
        logger.debug(
            "One basket per line: separator %r, %d header lines, %d skipped columns",
            usual.separator,
            usual.top_lines,
            usual.skipped_cells,
        )
        self._parser = _BasketParser(config, usual)
        self.name_columns([[ITEMS]], f"{self._files[0].path}, read as one basket a line,")
        if usual.header and config.header is None:
            self.notes.append(
                f"Skipped as a header: {format_list([usual.header])}. If it is a basket, set header: false."
            )
        if usual.skipped_cells and config.skip_columns is None:
            self.notes.append(
                f"Cells skipped at the start of each line as non-items: {usual.skipped_cells}. "
                "If they are items, set skip_columns: 0."
            )
        if usual.has_lists and not (usual.lines_are_lists or config.item_separator):
            self.notes.append("Each line has one cell, which is read as a list of items.")
        if usual.padding:
            self.notes.append(
                f"{usual.padding} is not read as an item: it only pads the lines to equal width."
            )

    def types(self, wanted: Wanted) -> dict[str, pa.DataType]:
        return {ITEMS: pa.list_(pa.string())}


@dataclass(frozen=True)
class _BasketParser:
    config: InputConfig
    usual: Shape | None = None

    def parse(self, text: Text, columns: Columns) -> Parsed:
        shape = shape_of(text.head, text.file, self.config, self.usual)
        if shape.lines_are_lists:
            for lines in text.blocks(shape.top_lines):
                cells = pc.split_pattern(pa.array([lines.removesuffix("\n")]), "\n").flatten()
                yield (
                    {ITEMS: lists_in(cells, self.config.item_separator, "a line", text.origin.path)},
                    len(cells),
                )
            return
        for block in quoting.blocks_of(text, shape.top_lines, shape.separator):
            baskets = self._baskets(_without_header(block, shape.header), shape)
            yield {ITEMS: baskets}, len(baskets)

    def record_start(self, head: Sequence[str], sample: bytes) -> None:
        """A line's number is its key, so a file is read whole."""

    def _baskets(self, block: quoting.Block, shape: Shape) -> pa.ListArray:
        """Return each line's items, and null for a line without any cell."""
        records = delimited.records_of(block)
        for line, cells in delimited.broken_records(block, records) if block.has_line_breaks else ():
            if not shape.has_lists:
                raise InputError(
                    ErrorCode.UNCLOSED_QUOTE,
                    f"{block.origin}, line {line}: a quoted item holds a line break, so it may include other "
                    f"baskets: {format_list([', '.join(cells)], 1, 120)}",
                    hint="Close its quote on that line.",
                    **block.origin.get_error_fields(line),
                )
        baskets = items_of(
            _without_first(records, shape.skipped_cells), "a line", block.origin.path, padding=shape.padding
        )
        sizes = pc.list_value_length(baskets).to_numpy()
        is_blank = sizes == 0
        if shape.skipped_cells and is_blank.any():  # a line that has only its number is an empty basket
            is_blank = pc.list_value_length(items_of(records, "a line", block.origin.path)).to_numpy() == 0
        baskets = pa.ListArray.from_arrays(baskets.offsets, baskets.values, mask=pa.array(is_blank))
        if not shape.has_lists:
            return baskets
        cells = baskets.values.take(pa.array(baskets.offsets.to_numpy()[:-1], mask=sizes != 1))
        lists = lists_in(cells, self.config.item_separator, "a line", block.origin.path)
        return (
            lists
            if (is_blank | (sizes == 1)).all()
            else pc.coalesce(decode_dictionary(lists), decode_dictionary(baskets))
        )


def _without_first(records: pa.ListArray, count: int) -> pa.ListArray:
    if not count:
        return records
    offsets = records.offsets.to_numpy()
    sizes = np.diff(offsets)
    is_kept = np.arange(offsets[-1]) - np.repeat(offsets[:-1], sizes) >= count
    kept_offsets = np.append(0, np.cumsum(np.maximum(sizes - count, 0)))
    return pa.ListArray.from_arrays(pa.array(kept_offsets, pa.int32()), records.values.filter(is_kept))


def _without_header(block: quoting.Block, header: str | None) -> quoting.Block:
    """Files that were joined end to end repeat their header. One of numbers alone may be a basket."""
    if not header or not any(map(str.isalpha, header)) or header not in block.text:
        return block
    lines = ("" if line.lstrip("\ufeff") == header else line for line in block.text.split("\n"))
    return replace(block, text="\n".join(lines))
