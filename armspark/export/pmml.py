"""Export rules as a PMML 4.4 AssociationModel."""

import re
import shutil
import tempfile
from typing import BinaryIO
from xml.sax.saxutils import quoteattr

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armspark.arrow import map_distinct_values
from armspark.errors import ConfigError, ErrorCode
from armspark.export.base import Exporter, ExportTable
from armspark.results.formatting import format_value
from armspark.results.list_columns import concat_strings, encode_text_lines, replace_list_values
from armspark.results.selection import TableSelection
from armspark.store.schemas import LABEL_COLUMNS, RULE_SIDES
from armspark.version import VERSION

_INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_REPLACEMENT_CHARACTER = "\ufffd"
_EXPORTED_MEASURES = ("support", "confidence", "lift", "leverage")
_HEADER_TEMPLATE = """<?xml version="1.0" encoding="UTF-8"?>
<PMML xmlns="http://www.dmg.org/PMML-4_4" version="4.4">
<Header><Application name="armspark" version="{version}"/></Header>
<DataDictionary numberOfFields="2">
<DataField name="transaction" optype="categorical" dataType="string"/>
<DataField name="item" optype="categorical" dataType="string"/>
</DataDictionary>
<AssociationModel functionName="associationRules" algorithmName="SON" numberOfTransactions="{basket_count}" \
minimumSupport="{min_support}" minimumConfidence="{min_confidence}" \
numberOfItems="{item_count}" numberOfItemsets="{itemset_count}" numberOfRules="{rule_count}">
<MiningSchema><MiningField name="transaction" usageType="group"/><MiningField name="item"/></MiningSchema>
"""
_FOOTER = b"</AssociationModel>\n</PMML>\n"


class PmmlExporter(Exporter):
    """Writes the mined rules of one segment as one model."""

    def validate_selection(self, selection: TableSelection) -> None:
        selection.run.require_mining_run()
        segment_count = len(selection.get_segments())
        if segment_count != 1:
            options = " ".join(f"--segment {column}=VALUE" for column in selection.segment_columns)
            raise ConfigError(
                ErrorCode.SEGMENT_REQUIRED,
                f"A PMML model holds the rules of one segment, but {segment_count:,} are selected.",
                hint=f"Select one with {options}",
                count=segment_count,
            )

    def write_table(self, table: ExportTable, file: BinaryIO) -> int:
        assert table.selection is not None, "The registry limits PMML to the rules table of a run."
        # The header holds counts that are known only after the last batch. Until then, the itemsets and
        # rules are buffered in temporary files.
        with tempfile.TemporaryFile() as itemset_file, tempfile.TemporaryFile() as rule_file:
            builder = _ModelBuilder(itemset_file, rule_file)
            for batch in table.batches:
                builder.add_rules(batch)
            builder.write_model(table.selection, file)
        return builder.rule_count


class _ModelBuilder:
    """Collects the elements of a model. PMML ids start at 1, and are assigned in order of appearance.

    Equal itemsets share an id only within one batch, which bounds the memory.

    Args:
        itemset_file: An empty temporary file for the ``Itemset`` elements.
        rule_file: An empty temporary file for the ``AssociationRule`` elements.
    """

    def __init__(self, itemset_file: BinaryIO, rule_file: BinaryIO) -> None:
        self.rule_count = 0
        self._itemset_count = 0
        self._ids_by_item: dict[object, int] = {}
        self._labels_by_item_id: dict[int, str] = {}
        self._itemset_file = itemset_file
        self._rule_file = rule_file

    def add_rules(self, rules: pa.RecordBatch) -> None:
        """Add a batch of ``rules``, with their itemsets and items."""
        itemset_ids = self._add_itemsets(rules)
        attributes = {
            "antecedent": itemset_ids[: rules.num_rows],
            "consequent": itemset_ids[rules.num_rows :],
        }
        for measure in _EXPORTED_MEASURES:
            attributes[measure] = rules[measure].cast(pa.string())

        line_parts: list[pa.Array | str] = ["<AssociationRule"]
        for name, values in attributes.items():
            line_parts += [f' {name}="', values, '"']
        self._rule_file.write(encode_text_lines(*line_parts, "/>"))
        self.rule_count += rules.num_rows

    def write_model(self, selection: TableSelection, file: BinaryIO) -> None:
        """Write the document to ``file``. ``selection`` supplies the basket count and the thresholds."""
        (segment,) = selection.get_segments()
        header = _HEADER_TEMPLATE.format(
            version=VERSION,
            basket_count=segment["baskets"],
            min_support=segment["min_count"] / segment["baskets"],
            min_confidence=float(selection.run.min_confidence),
            item_count=len(self._ids_by_item),
            itemset_count=self._itemset_count,
            rule_count=self.rule_count,
        )
        file.write(header.encode())
        self._write_items(file)
        for temporary_file in (self._itemset_file, self._rule_file):
            temporary_file.seek(0)
            shutil.copyfileobj(temporary_file, file)
        file.write(_FOOTER)

    def _write_items(self, file: BinaryIO) -> None:
        for item, item_id in self._ids_by_item.items():
            attributes = f'id="{item_id}" value={_quote_attribute(format_value(item))}'
            if item_id in self._labels_by_item_id:
                attributes += f" mappedValue={_quote_attribute(self._labels_by_item_id[item_id])}"
            file.write(f"<Item {attributes}/>\n".encode())

    def _add_itemsets(self, rules: pa.RecordBatch) -> pa.Array:
        """Add the distinct sides of ``rules``. Return the id of each antecedent, then of each consequent."""
        itemsets = pa.concat_arrays(
            [self._encode_item_references(rules, side) for side in RULE_SIDES]
        ).dictionary_encode()
        distinct_count = len(itemsets.dictionary)
        first_id = self._itemset_count + 1
        distinct_ids = pa.array(np.arange(first_id, first_id + distinct_count)).cast(pa.string())
        self._itemset_file.write(
            encode_text_lines('<Itemset id="', distinct_ids, '">', itemsets.dictionary, "</Itemset>")
        )
        self._itemset_count += distinct_count
        return distinct_ids.take(itemsets.indices)

    def _encode_item_references(self, rules: pa.RecordBatch, side: str) -> pa.Array:
        """Return, for each rule, the ``ItemRef`` elements of the column ``side`` as one string."""
        item_ids = map_distinct_values(rules[side].flatten(), self._assign_item_id, pa.int64())
        label_column = LABEL_COLUMNS[side]
        if label_column in rules.schema.names:
            self._record_labels(item_ids, rules[label_column].flatten())
        references = concat_strings('<ItemRef itemRef="', item_ids.cast(pa.string()), '"/>')
        return pc.binary_join(replace_list_values(rules[side], references), "")

    def _assign_item_id(self, item: object) -> int:
        """Return the id of ``item``, which is the next free one if the item is new."""
        return self._ids_by_item.setdefault(item, len(self._ids_by_item) + 1)

    def _record_labels(self, item_ids: pa.Array, labels: pa.Array) -> None:
        """Record each item's label, unless it is null or empty. The two arrays are parallel."""
        distinct_ids, first_indices = np.unique(item_ids.to_numpy(), return_index=True)
        distinct_labels = labels.take(first_indices).to_pylist()
        for item_id, label in zip(distinct_ids.tolist(), distinct_labels, strict=True):
            if label:
                self._labels_by_item_id[item_id] = label


def _quote_attribute(text: str) -> str:
    return quoteattr(_INVALID_XML_CHARACTERS.sub(_REPLACEMENT_CHARACTER, text))
