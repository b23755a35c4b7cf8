"""The catalogue's groups of each item, for online recommendations. The jobs add groups as they read input.

The imports inside functions keep the start-up short for a run that has no groups.
"""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import pyarrow as pa

from armspark.arrow import cast_or_null
from armspark.engine.embedded import EmbeddedEngine
from armspark.errors import ArmsparkError, ErrorCode, InputError, redact_causes
from armspark.store.manifest import MiningManifest
from armspark.store.runs import Run
from armspark.text import REDACTED

if TYPE_CHECKING:
    from armspark.config.sections import CatalogueConfig
    from armspark.inputs.catalogue import Catalogue

logger = logging.getLogger(__name__)

# The names of an item's groups, by the item's text and also, if it is a number, by its integer value.
ItemGroups: TypeAlias = dict[str | int | None, list[str]]

# The keys of the catalogue section that define the groups, and the format of its file. Labels are not read.
_GROUP_SETTINGS = ("item", "level", "levels", "format", "separator", "encoding")
# What redaction leaves of a URL's login or query string.
_REDACTED_URL_PARTS = (f"//{REDACTED}@", f"?{REDACTED}", f";{REDACTED}", f"%3F{REDACTED}")


@redact_causes()
def load_item_groups(run: Run[MiningManifest], catalogue_path: str | None) -> ItemGroups | None:
    """Read the catalogue of a run that was mined with ``catalogue.level`` or ``catalogue.levels``.

    Args:
        run: A run of ``mine`` or ``rules``.
        catalogue_path: The catalogue's file. By default it is read from where it was when the run was mined.

    Returns:
        The groups of each item, or None if the run has no groups. An item of ``itemsets.exclude`` has none.

    Raises:
        InputError: If the catalogue cannot be read.
    """
    settings = run.manifest["settings"]
    catalogue_settings = settings.get("catalogue", {})
    if not (catalogue_settings.get("level") or catalogue_settings.get("levels")):
        return None

    from armspark.inputs.catalogue import read_catalogue

    config = _build_catalogue_config(run, catalogue_settings, catalogue_path)
    # An excluded item whose name was redacted, such as a URL with a query string, keeps its groups here.
    excluded_items = settings["itemsets"].get("exclude", [])
    try:
        catalogue = read_catalogue(EmbeddedEngine(), config, pa.string(), excluded_items, is_typed_text=False)
    except ArmsparkError as error:
        raise _create_catalogue_error(run, str(error)) from error
    logger.debug("Read the catalogue's groups for %s", run.redacted_path)
    return _build_item_groups(catalogue, excluded_items)


def _build_catalogue_config(
    run: Run[MiningManifest], stored_settings: Mapping[str, Any], catalogue_path: str | None
) -> CatalogueConfig:
    """Combine the manifest's description of the groups with a location that has not been redacted."""
    from armspark.config.sections import CatalogueConfig

    group_settings = {key: stored_settings[key] for key in _GROUP_SETTINGS if key in stored_settings}
    if catalogue_path:
        return CatalogueConfig(path=(catalogue_path,), **group_settings)

    stored_paths = stored_settings.get("path", ())
    for path in stored_paths:
        if any(part in path for part in _REDACTED_URL_PARTS):
            raise _create_catalogue_error(
                run, f"catalogue.path: the manifest stores {path} without its credentials."
            )
    return CatalogueConfig(path=stored_paths, table=stored_settings.get("table"), **group_settings)


def _create_catalogue_error(run: Run[MiningManifest], reason: str) -> InputError:
    return InputError(
        ErrorCode.CATALOGUE_REQUIRED,
        f"{run.path} has rules of the catalogue's groups, so a basket needs the catalogue.\n{reason}",
        hint="Pass its file as the argument catalogue, as in armspark.load(path, catalogue='products.csv').",
        setting="catalogue",
        path=run.path,
    )


def _build_item_groups(catalogue: Catalogue, excluded_items: Sequence[str]) -> ItemGroups:
    items, group_columns = _get_group_columns(catalogue)
    group_rows = zip(*(column.to_pylist() for column in group_columns), strict=True)
    group_names = [_format_group_names(row) for row in group_rows]

    item_groups: ItemGroups = dict(zip(items.to_pylist(), group_names, strict=True))
    item_groups.update(zip(cast_or_null(items, pa.int64()).to_pylist(), group_names, strict=True))
    for number in cast_or_null(pa.array(excluded_items, pa.string()), pa.int64()).to_pylist():
        item_groups[number] = []
    item_groups[None] = []  # every item that is not a number was stored under this key above
    return item_groups


def _get_group_columns(catalogue: Catalogue) -> tuple[pa.Array, list[pa.Array]]:
    """Return the catalogue's items, and for each level their groups, with null where an item has none."""
    if catalogue.level_mapper is not None:
        return catalogue.level_mapper.items, [catalogue.level_mapper.item_levels]
    mapper = catalogue.group_mapper
    assert mapper is not None
    group_columns = [
        mapper.group_names.take(pa.array(indices, mask=indices < 0)) for indices in mapper.group_indices.T
    ]
    return mapper.items, group_columns


def _format_group_names(groups: Sequence[object]) -> list[str]:
    return [str(group) for group in groups if group is not None]
