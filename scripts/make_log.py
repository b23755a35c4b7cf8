"""Write a synthetic transaction log: Parquet files in dt= partitions, with order_id, sku and store columns.

A basket contains a few independent items, sampled from a Zipf distribution, and the items of a few bundles.
A bundle always contributes its first item, and each other item with a high probability, so the log contains
rules of known direction. With --households, each line also has a household and a price.

    python scripts/make_log.py logs/ --baskets 3000000
    python scripts/make_log.py logs/ --baskets 30000 --groceries --households 2000
"""

import argparse
import datetime
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

START_DATE = datetime.date(2026, 1, 1)
MAX_BASKETS_PER_TABLE = 1_000_000  # A larger day is split into several tables, to bound memory use.
MEAN_INDEPENDENT_ITEMS_PER_BASKET = 6.8
MEAN_BUNDLES_PER_BASKET = 0.9
MAX_BUNDLE_SIZE = 7
ITEMS_PER_BUNDLE = 25  # A numbered catalog has one bundle for this many items, up to MAX_BUNDLE_COUNT.
MAX_BUNDLE_COUNT = 4000
KNOWN_HOUSEHOLD_FRACTION = 0.9  # The other baskets have a null household.

# Each of these is combined with the seed to give an independent random stream.
CATALOG_STREAM = 0
BASKET_STREAM = 1
PRICE_STREAM = 2

# The grocery items that are in no bundle, in descending order of popularity.
GROCERY_ITEMS = """
    whole milk, bananas, sliced bread, eggs, apples, potatoes, onions, cheddar, carrots, orange juice,
    yoghurt, tomatoes, chicken breast, sparkling water, butter, crisps, cucumber, toilet roll, grapes,
    ham, dark chocolate, broccoli, peppers, frozen peas, spinach, oranges, mushrooms, lager, ice cream,
    cola, baked beans, tinned tuna, sausages, pears, washing-up liquid, olive oil, garlic, red wine,
    hummus, bin bags, sweetcorn, kitchen roll, peanut butter, toothpaste, courgettes, shower gel,
    raisins, stock cubes, batteries
"""
GROCERY_BUNDLES = [
    ["spaghetti", "passata", "parmesan", "minced beef"],
    ["tortilla chips", "salsa", "avocados", "soured cream"],
    ["porridge oats", "honey", "blueberries"],
    ["burger buns", "beef burgers", "ketchup", "gherkins"],
    ["gin", "tonic water", "limes"],
    ["curry paste", "basmati rice", "coconut milk", "naan"],
    ["nappies", "baby wipes"],
    ["bagels", "cream cheese", "smoked salmon"],
    ["ground coffee", "coffee filters"],
    ["scones", "clotted cream", "strawberry jam"],
    ["cat food", "cat litter"],
]


@dataclass(frozen=True)
class ProductCatalog:
    """The items of a synthetic log, and the bundles of items that are bought together.

    Attributes:
        skus: The item names, in descending order of popularity.
        bundle_items: Indices into ``skus``, with shape (bundle count, MAX_BUNDLE_SIZE).
        bundle_probabilities: The probability that a purchase of the bundle includes each item, with the same
            shape. It is 0 for the padding of a bundle that is smaller than MAX_BUNDLE_SIZE.
    """

    skus: pa.Array
    bundle_items: np.ndarray
    bundle_probabilities: np.ndarray


def build_numbered_catalog(item_count: int, seed: int) -> ProductCatalog:
    """Build a catalog of ``item_count`` items with names such as SKU0000042, and random bundles."""
    rng = np.random.default_rng([seed, CATALOG_STREAM])
    bundle_count = min(max(item_count // ITEMS_PER_BUNDLE, 1), MAX_BUNDLE_COUNT)
    bundle_items = sample_zipf(rng, item_count, bundle_count * MAX_BUNDLE_SIZE, offset=200)
    bundle_sizes = rng.integers(2, MAX_BUNDLE_SIZE + 1, bundle_count)
    skus = format_ids("SKU", rng.permutation(item_count), digit_count=7)
    return ProductCatalog(
        skus=skus,
        bundle_items=bundle_items.reshape(bundle_count, MAX_BUNDLE_SIZE),
        bundle_probabilities=_sample_bundle_probabilities(rng, bundle_sizes),
    )


def build_grocery_catalog(seed: int) -> ProductCatalog:
    """Build a small catalog with readable item names, from GROCERY_ITEMS and GROCERY_BUNDLES."""
    item_names = [name.strip() for name in GROCERY_ITEMS.split(",")]
    bundle_items = []
    for bundle in GROCERY_BUNDLES:
        item_indices = np.arange(len(item_names), len(item_names) + len(bundle))
        bundle_items.append(np.resize(item_indices, MAX_BUNDLE_SIZE))
        item_names.extend(bundle)

    rng = np.random.default_rng([seed, CATALOG_STREAM])
    bundle_sizes = np.array([len(bundle) for bundle in GROCERY_BUNDLES])
    return ProductCatalog(
        skus=pa.array(item_names),
        bundle_items=np.array(bundle_items),
        bundle_probabilities=_sample_bundle_probabilities(rng, bundle_sizes),
    )


def generate_daily_tables(
    catalog: ProductCatalog,
    *,
    basket_count: int,
    day_count: int = 30,
    store_count: int = 200,
    household_count: int = 0,
    seed: int = 1,
) -> Iterator[tuple[datetime.date, pa.Table]]:
    """Generate the lines of a transaction log. The same arguments always give the same tables.

    Args:
        catalog: The items and bundles to sample from.
        basket_count: Total number of baskets, divided evenly among the days.
        day_count: Number of consecutive days, from START_DATE.
        store_count: Number of distinct stores.
        household_count: Number of distinct households. If 0, there are no household and price columns.
        seed: Seed of the random number generators.

    Yields:
        A date and a table of lines, in which each basket's lines are adjacent. A day with more than
        MAX_BASKETS_PER_TABLE baskets yields several tables.
    """
    store_ids = format_ids("S", np.arange(store_count) + 1, digit_count=3)
    prices = _sample_prices(len(catalog.skus), seed)

    def generate_table(start: int, end: int) -> pa.Table:
        """Generate the lines of the baskets with numbers in the range [start, end)."""
        rng = np.random.default_rng([seed, BASKET_STREAM, start])
        table_basket_count = end - start
        basket_indices, item_indices = _sample_lines(catalog, rng, table_basket_count)
        order_ids = format_ids("O", np.arange(start, end), digit_count=10)
        store_indices = sample_zipf(rng, store_count, table_basket_count, offset=store_count / 4)
        columns = {
            "order_id": order_ids.take(basket_indices),
            "sku": catalog.skus.take(item_indices),
            "store": store_ids.take(store_indices[basket_indices]),
        }
        if household_count:
            household_ids = _sample_household_ids(rng, household_count, table_basket_count)
            columns["household"] = household_ids.take(basket_indices)
            columns["price"] = prices[item_indices]
        return pa.table(columns)

    for day_index in range(day_count):
        date = START_DATE + datetime.timedelta(days=day_index)
        day_start = basket_count * day_index // day_count
        day_end = basket_count * (day_index + 1) // day_count
        for table_start in range(day_start, day_end, MAX_BASKETS_PER_TABLE):
            table_end = min(table_start + MAX_BASKETS_PER_TABLE, day_end)
            yield date, generate_table(table_start, table_end)


def write_log(output_directory: Path, daily_tables: Iterable[tuple[datetime.date, pa.Table]]) -> int:
    """Write each table as a Parquet file in its date's partition, and return the total line count."""
    line_count = 0
    for file_index, (date, table) in enumerate(daily_tables):
        partition_directory = output_directory / f"dt={date}"
        partition_directory.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, partition_directory / f"part-{file_index:05}.parquet")
        line_count += table.num_rows
    return line_count


def sample_zipf(rng: np.random.Generator, rank_count: int, sample_count: int, *, offset: float) -> np.ndarray:
    """Sample ranks in [0, rank_count), with a probability about proportional to 1 / (rank + offset).

    A larger ``offset`` gives a more uniform distribution.
    """
    ranks = offset * np.expm1(rng.random(sample_count) * np.log1p(rank_count / offset))
    return np.minimum(ranks.astype(np.int64), rank_count - 1)


def format_ids(prefix: str, numbers: np.ndarray, digit_count: int) -> pa.Array:
    """Format each number as ``prefix`` and ``digit_count`` zero-padded digits, such as S007."""
    padded_numbers = pc.utf8_lpad(pa.array(numbers).cast("string"), digit_count, "0")
    return pc.binary_join_element_wise(prefix, padded_numbers, "")


def _sample_bundle_probabilities(rng: np.random.Generator, bundle_sizes: np.ndarray) -> np.ndarray:
    probabilities = rng.uniform(0.45, 0.9, (len(bundle_sizes), MAX_BUNDLE_SIZE))
    probabilities[:, 0] = 1
    is_in_bundle = np.arange(MAX_BUNDLE_SIZE) < bundle_sizes[:, np.newaxis]
    return np.where(is_in_bundle, probabilities, 0)


def _sample_prices(item_count: int, seed: int) -> np.ndarray:
    """Sample a log-normal price for each item. Its last digit is 9, as in 2.49."""
    rng = np.random.default_rng([seed, PRICE_STREAM])
    prices = rng.lognormal(0.8, 0.7, item_count).round(1) + 0.09
    return prices.round(2)


def _sample_household_ids(rng: np.random.Generator, household_count: int, basket_count: int) -> pa.Array:
    """Sample a household id, or null, for each basket."""
    household_numbers = sample_zipf(rng, household_count, basket_count, offset=household_count / 4)
    is_known = rng.random(basket_count) < KNOWN_HOUSEHOLD_FRACTION
    return pc.if_else(is_known, format_ids("H", household_numbers, digit_count=8), None)


def _sample_lines(
    catalog: ProductCatalog, rng: np.random.Generator, basket_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the basket index and the item index of each line, sorted by basket.

    An item can occur more than once in a basket, as on a real receipt.
    """
    all_baskets = np.arange(basket_count)

    # The size distribution has a long tail. Adding 1 ensures that no basket is empty.
    success_probability = 3 / (2 + MEAN_INDEPENDENT_ITEMS_PER_BASKET)
    independent_item_counts = 1 + rng.negative_binomial(3, success_probability, basket_count)
    independent_baskets = all_baskets.repeat(independent_item_counts)
    independent_items = sample_zipf(rng, len(catalog.skus), len(independent_baskets), offset=8)

    # A purchase is one occurrence of a bundle in a basket. It includes a random subset of the bundle.
    purchase_baskets = all_baskets.repeat(rng.poisson(MEAN_BUNDLES_PER_BASKET, basket_count))
    purchase_count = len(purchase_baskets)
    purchase_bundles = sample_zipf(rng, len(catalog.bundle_items), purchase_count, offset=20)
    probabilities = catalog.bundle_probabilities[purchase_bundles]
    is_included = rng.random((purchase_count, MAX_BUNDLE_SIZE)) < probabilities
    purchase_indices, indices_in_bundle = np.nonzero(is_included)
    bundled_baskets = purchase_baskets[purchase_indices]
    bundled_items = catalog.bundle_items[purchase_bundles[purchase_indices], indices_in_bundle]

    basket_indices = np.concatenate([independent_baskets, bundled_baskets])
    item_indices = np.concatenate([independent_items, bundled_items])
    sort_order = np.argsort(basket_indices, kind="stable")
    return basket_indices[sort_order], item_indices[sort_order]


def _parse_positive_int(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("output_directory", type=Path, help="a new or empty directory")
    parser.add_argument(
        "--baskets", type=_parse_positive_int, default=300_000, help="number of baskets, about ten lines each"
    )
    catalog_options = parser.add_mutually_exclusive_group()
    catalog_options.add_argument(
        "--items", type=_parse_positive_int, default=50_000, help="number of distinct items"
    )
    catalog_options.add_argument(
        "--groceries", action="store_true", help="use a small catalog with readable item names"
    )
    parser.add_argument(
        "--days", type=_parse_positive_int, default=30, help=f"number of days, from {START_DATE}"
    )
    parser.add_argument("--stores", type=_parse_positive_int, default=200, help="number of stores")
    parser.add_argument(
        "--households",
        type=_parse_positive_int,
        default=0,
        help="number of households; adds the household and price columns",
    )
    parser.add_argument("--seed", type=int, default=1, help="random seed")

    arguments = parser.parse_args()
    output_directory = arguments.output_directory
    if output_directory.exists() and any(output_directory.iterdir()):
        parser.error(f"{output_directory} is not empty. Two logs in one directory would be read as one log.")
    return arguments


def main() -> None:
    arguments = _parse_arguments()
    if arguments.groceries:
        catalog = build_grocery_catalog(arguments.seed)
    else:
        catalog = build_numbered_catalog(arguments.items, arguments.seed)

    daily_tables = generate_daily_tables(
        catalog,
        basket_count=arguments.baskets,
        day_count=arguments.days,
        store_count=arguments.stores,
        household_count=arguments.households,
        seed=arguments.seed,
    )
    line_count = write_log(arguments.output_directory, daily_tables)
    print(f"Wrote {line_count:,} lines of {arguments.baskets:,} baskets to {arguments.output_directory}")


if __name__ == "__main__":
    main()
