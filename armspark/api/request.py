"""Turn the data and the keywords of a Python call into validated sections and an open dataset."""

import datetime
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, TypeVar

import pyarrow as pa

from armspark.config.sections import (
    BasketsConfig,
    ConfigSection,
    FrameCatalogueConfig,
    InputConfig,
    MiningConfig,
)
from armspark.config.validation import validate_keywords, validate_section
from armspark.config.values import parse_date
from armspark.engine.base import Engine
from armspark.engine.factory import create_embedded_engine
from armspark.inputs.in_memory import detect_frame_library, is_frame
from armspark.inputs.log import AGGREGATE_SETTINGS, TransactionDataset, open_dataset
from armspark.jobs.runner import open_engine

SectionT = TypeVar("SectionT", bound=ConfigSection)

_SOURCE_KEYS = ("path", "table")  # the argument `data` replaces these


class MiningRequest:
    """The arguments of one call of ``armspark.mine`` or ``armspark.substitutes``.

    Args:
        data: A data frame, a path, or a list of paths.
        date: The last day of the data.
        settings: The call's keywords, which are the keys of several sections in one namespace.
        section_classes: The sections whose keys are allowed, besides ``input`` and ``MiningConfig``.

    Attributes:
        library: The library of ``data``, in which tables are returned.
        input_config: How rows form baskets.
        catalogue: The catalogue's settings, if there is one.

    Raises:
        ConfigError: If a keyword is unknown, or the input's settings are invalid.
    """

    def __init__(
        self,
        data: Any,
        date: str | datetime.date | None,
        settings: dict[str, Any],
        section_classes: Sequence[type[ConfigSection]],
    ) -> None:
        self._data = data
        self._is_path = _is_path_or_path_list(data)
        self.library = detect_frame_library(data)
        self._date = None if date is None else parse_date(date)
        self._session = data.sparkSession if self.library == "pyspark" else None

        input_class: type[BasketsConfig] = InputConfig if self._is_path else BasketsConfig
        allowed_sections: list[type[ConfigSection]] = [input_class, *section_classes, MiningConfig]
        valid_keys = [key for section in allowed_sections for key in section.get_valid_keys()]
        validate_keywords(settings, [key for key in valid_keys if key not in _SOURCE_KEYS])

        self._settings = settings | {"path": data}
        frame_catalogue = _build_frame_catalogue(settings)
        if frame_catalogue:
            del self._settings["catalogue"]
        self.input_config = self.build_section(input_class)
        self._config = self.build_section(MiningConfig)
        self.catalogue = frame_catalogue or self._config.catalogue
        self._embedded_engine = create_embedded_engine(self._config.spark)

    def build_section(self, section_class: type[SectionT]) -> SectionT:
        """Validate the keywords that are keys of ``section_class``, and return that section."""
        keys = [key for key in section_class.get_valid_keys() if key in self._settings]
        return validate_section(section_class, {key: self._settings[key] for key in keys})

    @contextmanager
    def open_dataset(
        self, excluded_items: Sequence[str], within: str | None = None
    ) -> Iterator[tuple[Engine, TransactionDataset]]:
        """Choose the engine, and open the data on it.

        Args:
            excluded_items: The items that are not mined.
            within: For substitutes, the catalogue's column that groups them.
        """

        @cache  # the embedded engine has already opened the data, if it was checked
        def open_on_engine(engine: Engine) -> TransactionDataset:
            return open_dataset(
                engine,
                self.input_config,
                self.catalogue,
                self._date,
                excluded_items,
                self._data,
                within=within,
                aggregates=["customer"] if within else AGGREGATE_SETTINGS,
            )

        with open_engine(
            self._config,
            self._embedded_engine,
            partial(open_on_engine, self._embedded_engine),
            session=self._session,
            enable_hive=bool(self.catalogue and self.catalogue.table),
            is_in_memory=not self._is_path,
        ) as engine:
            yield engine, open_on_engine(engine)

    def choose_output_engine(self, mining_engine: Engine) -> Engine:
        """Return the engine that computes the returned tables. Only a caller's session outlives the call."""
        return mining_engine if self._session else self._embedded_engine


def _is_path_or_path_list(data: object) -> bool:
    elements = data if isinstance(data, list | tuple) and data else [data]
    return all(isinstance(element, str | os.PathLike) for element in elements)


def _build_frame_catalogue(settings: Mapping[str, Any]) -> FrameCatalogueConfig | None:
    """Return the catalogue's settings if the keyword ``catalogue``, or its ``path``, is a data frame."""
    catalogue = settings.get("catalogue")
    if is_frame(catalogue):
        catalogue = _infer_catalogue_columns(catalogue, settings.get("item"), settings.get("within"))
    if not (isinstance(catalogue, Mapping) and is_frame(catalogue.get("path"))):
        return None
    return validate_section(FrameCatalogueConfig, {**catalogue, "path": None, "frame": catalogue["path"]})


def _infer_catalogue_columns(frame: Any, item: object, within: object) -> dict[str, Any]:
    """Take the column named as ``item``, or else the first, for the items, and the rest for labels."""
    column_names = [
        str(name) for name in (frame.column_names if isinstance(frame, pa.Table) else frame.columns)
    ]
    item_column = next((name for name in column_names if name.lower() == str(item).lower()), column_names[0])
    group_column = str(within or "").lower()
    label_columns = [name for name in column_names if name != item_column and name.lower() != group_column]
    return {"path": frame, "item": item_column, "label": label_columns}
