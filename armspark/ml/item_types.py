"""Encode items of any Spark type as text that the miner can count, and decode them. Both run in the JVM.

Saved models contain this text, so the encoding must not change, and must not depend on a session's settings.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, cast

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

_JSON_OPTIONS = {"ignoreNullFields": "true", "timeZone": "UTC"}


@dataclass(frozen=True)
class ItemType:
    """The element type of a column of baskets.

    Strings, integers and decimals are *native*, and are mined unchanged. Any other item is mined as JSON.
    """

    data_type: T.DataType

    @staticmethod
    def from_json(schema_json: dict[str, Any]) -> ItemType:
        """Rebuild the type from ``schema_json``, which ``to_json`` returned."""
        return ItemType(T.StructType.fromJson(schema_json)[0].dataType)

    def to_json(self) -> dict[str, Any]:
        """Serialize the type as Spark's JSON schema of a struct with one field."""
        return _build_positional_struct([self.data_type]).jsonValue()

    @property
    def is_native(self) -> bool:
        return isinstance(self.data_type, T.StringType | T.IntegralType | T.DecimalType)

    def is_compatible_with(self, other: ItemType) -> bool:
        """Return whether equal items of this type and of ``other`` are mined as the same item."""
        if self.is_native and other.is_native:
            return True
        return _create_codec(self.data_type).type_family == _create_codec(other.data_type).type_family

    def encode_items(self, item_lists: Column) -> Column:
        """Convert the array column ``item_lists`` to the items that are mined. A null item stays null."""
        if self.is_native:
            return item_lists
        codec = _create_codec(self.data_type)

        def encode_item(item: Column) -> Column:
            row = F.struct(codec.encode(item).alias(_get_field_name(0)))
            return F.when(item.isNotNull(), _to_json(row))

        return F.transform(item_lists, encode_item)

    def decode_items(self, item_lists: Column, *, should_sort: bool = False) -> Column:
        """Reverse ``encode_items``.

        Args:
            item_lists: An array column of mined items.
            should_sort: Sort each list by value, if the type has an order. The miner sorts items by their
                encoded text, which is a different order.
        """
        if self.is_native:
            return item_lists
        row_codec = _create_codec(_build_positional_struct([self.data_type]))
        rows = _parse_json_structs(item_lists, row_codec)
        items = F.transform(rows, lambda row: row[_get_field_name(0)])
        if should_sort and row_codec.is_orderable:
            return F.sort_array(items)
        return items


@dataclass(frozen=True)
class _Codec:
    """Converts values of one Spark type to values that JSON represents without loss, and back.

    Equal values have the same encoding.

    Attributes:
        type_family: Equal for types whose values can be equal, such as int and bigint.
        encoded_type: The type of an encoded value.
        encode: Builds the expression that encodes a value.
        decode: Builds the expression that decodes a value.
        is_orderable: Spark can sort the decoded values.
    """

    type_family: Hashable
    encoded_type: T.DataType = field(default_factory=T.StringType)
    encode: Callable[[Column], Column] = lambda value: value
    decode: Callable[[Column], Column] = lambda value: value
    is_orderable: bool = True


def _create_codec(data_type: T.DataType) -> _Codec:
    if isinstance(data_type, T.StructType):
        return _create_struct_codec(data_type)
    if isinstance(data_type, T.ArrayType):
        return _create_array_codec(data_type)
    if isinstance(data_type, T.MapType):
        return _create_map_codec(data_type)
    if isinstance(data_type, T.FloatType | T.DoubleType):
        return _Codec(
            type_family="double",
            encode=lambda value: (value.cast("double") + 0.0).cast("string"),  # -0.0 + 0.0 is 0.0
            decode=lambda text: text.cast("double").cast(data_type),
        )
    if isinstance(data_type, T.TimestampType):
        return _Codec(
            type_family="timestamp",
            encoded_type=T.LongType(),
            encode=F.unix_micros,
            decode=F.timestamp_micros,
        )

    type_name = data_type.simpleString()
    # A decimal is not cast to a string, because the result of that cast depends on the ANSI mode.
    if isinstance(data_type, T.BinaryType | T.DecimalType | T.NullType):
        return _Codec(type_family=type_name, encoded_type=data_type)
    if isinstance(data_type, T.UserDefinedType) or data_type.typeName() == "variant":
        return _Codec(type_family=type_name, encoded_type=data_type, is_orderable=False)
    return _Codec(
        type_family="bigint" if isinstance(data_type, T.IntegralType) else type_name,
        encode=lambda value: value.cast("string"),
        decode=lambda text: text.cast(data_type),
        is_orderable=type_name != "interval",
    )


def _create_struct_codec(struct_type: T.StructType) -> _Codec:
    """Fields are matched by position, as in MLlib. Their names may repeat, or differ between DataFrames."""
    field_types = [struct_field.dataType for struct_field in struct_type]
    field_codecs = [_create_codec(field_type) for field_type in field_types]

    def encode_struct(value: Column) -> Column:
        positional_value = value.cast(_build_positional_struct(field_types))
        encoded_fields = []
        for index, codec in enumerate(field_codecs):
            name = _get_field_name(index)
            encoded_fields.append(codec.encode(positional_value[name]).alias(name))
        return F.when(value.isNotNull(), F.struct(*encoded_fields))

    def decode_struct(value: Column) -> Column:
        decoded_fields = [
            codec.decode(value[_get_field_name(index)]).alias(struct_type[index].name)
            for index, codec in enumerate(field_codecs)
        ]
        return F.when(value.isNotNull(), F.struct(*decoded_fields))

    return _Codec(
        type_family=("struct", tuple(codec.type_family for codec in field_codecs)),
        encoded_type=_build_positional_struct([codec.encoded_type for codec in field_codecs]),
        encode=encode_struct,
        decode=decode_struct,
        is_orderable=all(codec.is_orderable for codec in field_codecs),
    )


def _create_array_codec(array_type: T.ArrayType) -> _Codec:
    element_codec = _create_codec(array_type.elementType)
    return _Codec(
        type_family=("array", element_codec.type_family),
        encoded_type=T.ArrayType(element_codec.encoded_type),
        encode=lambda values: F.transform(values, lambda value: element_codec.encode(value)),
        decode=lambda values: F.transform(values, lambda value: element_codec.decode(value)),
        is_orderable=element_codec.is_orderable,
    )


def _create_map_codec(map_type: T.MapType) -> _Codec:
    """A map is encoded as the sorted JSON texts of its entries.

    The keys of a JSON object can only be strings, and equal maps may list their entries in different orders.
    """
    entry_codec = _create_codec(_build_positional_struct([map_type.keyType, map_type.valueType]))

    def encode_map(value: Column) -> Column:
        entry_texts = F.transform(F.map_entries(value), lambda entry: _to_json(entry_codec.encode(entry)))
        return F.sort_array(entry_texts)

    def decode_map(entry_texts: Column) -> Column:
        return F.map_from_entries(_parse_json_structs(entry_texts, entry_codec))

    return _Codec(
        type_family=("map", entry_codec.type_family),
        encoded_type=T.ArrayType(T.StringType()),
        encode=encode_map,
        decode=decode_map,
        is_orderable=False,
    )


def _to_json(struct: Column) -> Column:
    return F.to_json(struct, _JSON_OPTIONS)


def _parse_json_structs(texts: Column, struct_codec: _Codec) -> Column:
    """Convert an array of JSON texts to an array of decoded structs."""
    encoded_type = cast(T.StructType, struct_codec.encoded_type)
    encoded_structs = F.transform(texts, lambda text: F.from_json(text, encoded_type))
    return F.transform(encoded_structs, lambda struct: struct_codec.decode(struct))


def _build_positional_struct(field_types: list[T.DataType]) -> T.StructType:
    """Return a struct type whose fields are named ``_0``, ``_1`` and so on."""
    return T.StructType(
        [T.StructField(_get_field_name(index), field_type) for index, field_type in enumerate(field_types)]
    )


def _get_field_name(index: int) -> str:
    return f"_{index}"
