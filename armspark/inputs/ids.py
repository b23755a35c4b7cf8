"""Keys and items as files spell them: whole numbers with .0, words for no value, and lost digits.

Each check first looks at the bytes, which is far cheaper than a look at every value.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armspark.arrow import decode_dictionary, get_string_buffers, replace_column
from armspark.errors import ErrorCode, InputError
from armspark.model.scan_metrics import ScanMetrics

_WHOLE = r"\A-?(?:0|[1-9][0-9]*)\.0\z"
_WITH_EXPONENT = r"\A-?[0-9](?:[.,][0-9]+)?[eE]\+[0-9]{1,3}\z"
_PAST_A_DOUBLE = r"\A-?(?:[1-9][0-9]{16,}|9[0-9]{15})\.0\z"  # 2^53 is just over 9 x 10^15
DATABASE_NULL_TOKENS = ("", "NULL", "null", "Null", "(null)", "\\N")  # how databases export a null
NO_VALUE = (*DATABASE_NULL_TOKENS, "NaN", "nan", "NaT", "<NA>", "#N/A", "N/A", "n/a")
_NO_VALUE_OR_A_CODE = ("NA", "None")  # NA is also a country and a region, so it may be a part of a key
_LONGEST_WORD = max(map(len, NO_VALUE))


def as_saved(texts: pa.Array, column: str, origin: str) -> pa.Array:
    """Read 101.0 as 101, and raise at an id that was rounded when it was saved."""
    if pa.types.is_dictionary(texts.type):
        entries = as_saved(texts.dictionary, column, origin)
        return pa.DictionaryArray.from_arrays(texts.indices, entries, safe=False)
    offsets, data = get_string_buffers(texts)
    signs = data[offsets[0] : offsets[-1]]
    if (
        not len(signs)
        or signs.min() > ord(".")
        or not ((signs == ord(".")).any() or (signs == ord("+")).any())
    ):
        return texts
    suspects = pc.or_(pc.ends_with(texts, ".0"), pc.match_substring(texts, "+")).fill_null(False)
    found = texts.filter(suspects).dictionary_encode()
    is_unusual = pc.match_substring_regex(found.dictionary, f"{_WITH_EXPONENT}|{_PAST_A_DOUBLE}")
    wholes = [_in_full(text, column, origin) for text in found.dictionary.filter(is_unusual).to_pylist()]
    entries = pc.replace_with_mask(
        without_point_zero(found.dictionary), is_unusual, pa.array(wholes, pa.string())
    )
    return pc.replace_with_mask(texts, suspects, entries.take(found.indices))


def _in_full(text: str, column: str, origin: str) -> str:
    """R writes 100000 as 1e+05, which is exact. A spreadsheet's 1.23457E+11 is not."""
    number = Decimal(text.replace(",", "."))
    digits = len(number.as_tuple().digits)
    if abs(number) >= 10**15 or not (digits > number.adjusted() or ("e" in text and digits <= 4)):
        raise InputError(
            ErrorCode.ID_PRECISION_LOST,
            f"{origin}: {column} holds {text}, a number that lost digits when it was saved, so "
            "different ids are equal.",
            hint="Export the file again, with that column as text.",
            origin=origin,
            column=column,
            value=text,
        )
    return str(int(number)) if number == int(number) else text


def without_point_zero(texts: pa.Array) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(texts, _WHOLE), pc.utf8_slice_codeunits(texts, 0, -2), texts)


@dataclass(frozen=True)
class KeyNormalizer:
    """A step that makes null each key that stands for none, and refuses those that have lost digits."""

    columns: Sequence[str]  # key_0..
    titles: Sequence[str]

    def __call__(self, batch: pa.RecordBatch, _: ScanMetrics) -> pa.RecordBatch:
        words = pa.array([*NO_VALUE, *(_NO_VALUE_OR_A_CODE if len(self.columns) == 1 else ())])
        for name, title in zip(self.columns, self.titles, strict=True):
            keys = batch[name]
            if pa.types.is_floating(keys.type):
                check_exact(keys, title)
            elif (known := without_words(keys, words)) is not keys:
                batch = replace_column(batch, name, known)
        return batch


@dataclass(frozen=True)
class WholeItems:
    """A step that makes integers of items that were computed, or that pandas holds as floats beside a gap."""

    column: str

    def __call__(self, batch: pa.RecordBatch, _: ScanMetrics) -> pa.RecordBatch:
        numbers = decode_dictionary(batch["item"])
        if pa.types.is_floating(numbers.type):
            numbers = pc.if_else(pc.is_nan(numbers), None, numbers)
            check_exact(numbers, self.column)
        if len(parts := numbers.filter(pc.not_equal(numbers, pc.round(numbers)))):
            raise InputError(
                ErrorCode.INVALID_ITEM,
                f"input.item: {self.column} holds {parts[0]}, but an item is text or a whole number.",
                hint="Name another column, or convert this one, "
                f'as in item: {{expr: "cast({self.column} as string)"}}.',
                setting="input.item",
                column=self.column,
                value=parts[0].as_py(),
            )
        return replace_column(batch, "item", numbers.cast(pa.int64()))


def without_blank_items(batch: pa.RecordBatch, _: ScanMetrics) -> pa.RecordBatch:
    return replace_column(batch, "item", without_words(pc.dictionary_encode(batch["item"]), pa.array([""])))


def without_words(values: pa.Array, words: pa.Array) -> pa.Array:
    """Make null the texts that are blank or among the words. Return the same array if there are none."""
    if pa.types.is_dictionary(values.type):
        entries = without_words(values.dictionary, words)
        is_same = entries.null_count == values.dictionary.null_count
        return values if is_same else pa.DictionaryArray.from_arrays(values.indices, entries, safe=False)
    if not pa.types.is_string(values.type) or not len(values):
        return values
    offsets, data = get_string_buffers(values)
    lengths, text = np.diff(offsets), data[offsets[0] : offsets[-1]]
    if lengths.all() and text.min() > ord(" ") and (lengths.min() > _LONGEST_WORD or not _has_an_n(text)):
        return values
    is_word = pc.is_in(pc.utf8_trim_whitespace(values), words)
    return pc.if_else(is_word, None, values) if is_word.true_count else values


def check_exact(numbers: pa.Array, column: str) -> None:
    """Raise if floating-point ids are so large that their neighbours are the same number."""
    limit = 2.0 ** (24 if numbers.type == pa.float32() else 53)
    if (largest := pc.max(pc.abs(numbers)).as_py() or 0) >= limit:
        raise InputError(
            ErrorCode.ID_PRECISION_LOST,
            f"{column} holds {largest:.0f} as a floating-point number, which cannot tell ids of that size "
            "apart.",
            hint="Write the column again from its source, as whole numbers or as text.",
            column=column,
            value=largest,
            limit=int(limit),
        )


def refuse_nanosecond_keys(columns: Mapping[str, pa.Array], keys: Collection[str], origin: str) -> None:
    """Every engine holds a timestamp to the microsecond, which would make such keys equal."""
    for name, values in columns.items():
        is_finer = name in keys and pa.types.is_timestamp(values.type) and values.type.unit == "ns"
        if is_finer and (np.asarray(values.cast(pa.int64()).fill_null(0)) % 1000).any():
            raise InputError(
                ErrorCode.ID_PRECISION_LOST,
                f"{origin}: the key {name} has nanoseconds, but timestamps are read to the microsecond.",
                hint="Write the column as whole numbers or as text.",
                setting="input.basket",
                origin=origin,
                column=name,
            )


def _has_an_n(text: np.ndarray) -> bool:
    """Every word for no value has one."""
    return bool(text.max() >= ord("N") and ((text | 0x20) == ord("n")).any())
