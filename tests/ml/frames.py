"""Build DataFrames of baskets, and compare the results of armspark's models with those of MLlib."""

from chispa import assert_approx_df_equality
from pyspark.ml import fpm
from pyspark.sql import functions as F

from armspark.ml import FPGrowth


def build_basket_frame(session, baskets, item_type="string"):
    """Return a DataFrame with the columns ``id`` and ``items``. A basket may be None."""
    rows = [(index, None if basket is None else list(basket)) for index, basket in enumerate(baskets)]
    return session.createDataFrame(rows, f"id int, items array<{item_type}>")


def fit_both_models(baskets, **params):
    """Return armspark's model and MLlib's, fitted with the same ``params``."""
    return FPGrowth(**params).fit(baskets), fpm.FPGrowth(**params).fit(baskets)


def collect_predictions(model, baskets):
    """Return the prediction for each basket, in the order of ``id``."""
    return [row.prediction for row in sorted(model.transform(baskets).collect())]


def collect_itemsets(itemsets):
    """Return a DataFrame like ``freqItemsets`` as sorted ``(items, freq)`` tuples."""
    return sorted(map(tuple, itemsets.collect()))


def sort_arrays_and_rows(frame):
    """Sort each array, and then the rows by the first two columns. MLlib defines neither order."""
    sorted_arrays = {
        name: F.sort_array(name) for name, type_name in frame.dtypes if type_name.startswith("array")
    }
    # Sorting one partition avoids the extra Spark jobs of chispa's ignore_row_order.
    return frame.withColumns(sorted_arrays).coalesce(1).sortWithinPartitions(*frame.columns[:2])


def assert_equivalent_frames(actual, expected):
    """Assert equal types and rows, in any order of rows and of array elements, and up to rounding."""
    assert actual.dtypes == expected.dtypes
    assert_approx_df_equality(
        sort_arrays_and_rows(actual), sort_arrays_and_rows(expected), 1e-12, ignore_nullable=True
    )
