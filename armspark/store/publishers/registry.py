"""The publishers, in the order in which they publish. To add one, register a factory here."""

from collections.abc import Callable

from armspark.engine.factory import require_spark_engine
from armspark.store.publishers.base import PublishContext, Publisher
from armspark.store.publishers.latest_link import LatestLinkPublisher
from armspark.store.runs import LATEST_LINK

PublisherFactory = Callable[[PublishContext], Publisher | None]

PUBLISHER_FACTORIES: list[PublisherFactory] = []


def register_publisher(factory: PublisherFactory) -> PublisherFactory:
    """Register a function that returns its publisher, or None if the job does not use it."""
    PUBLISHER_FACTORIES.append(factory)
    return factory


def create_publishers(context: PublishContext) -> list[Publisher]:
    """Return the publishers that a job uses. This changes nothing in their targets.

    Raises:
        NeedsSparkError: If one of them needs Spark, and the engine is the embedded one.
    """
    publishers = (factory(context) for factory in PUBLISHER_FACTORIES)
    return [publisher for publisher in publishers if publisher is not None]


@register_publisher
def _create_latest_link_publisher(context: PublishContext) -> Publisher | None:
    link_path = context.engine.file_system.get_local_path(f"{context.output_directory}/{LATEST_LINK}")
    return LatestLinkPublisher(link_path) if link_path else None


@register_publisher
def _create_catalog_publisher(context: PublishContext) -> Publisher | None:
    if not context.config.table:
        return None
    engine = require_spark_engine(context.engine, "output.table is in Spark's catalog")

    from armspark.store.publishers.catalog import CatalogPublisher

    output_uri = engine.file_system.to_uri(context.output_directory)
    return CatalogPublisher(engine.session, context.config.table, context.table_names, output_uri)
