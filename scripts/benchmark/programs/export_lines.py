"""Read a configuration's input with armspark, and write it as Parquet with the columns basket and item.

Arguments: CONFIG_PATH OUTPUT_DIRECTORY
"""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from armspark.baskets.assembly import pack_baskets
from armspark.config.loading import load_config
from armspark.engine.factory import create_embedded_engine
from armspark.inputs.log import open_dataset


def main(config_path: str, output_directory: str) -> None:
    config = load_config(config_path)
    engine = create_embedded_engine(config.spark)
    dataset = open_dataset(engine, config.input, config.catalogue, None, ())

    for bucket_index, baskets in enumerate(pack_baskets(engine, dataset).collect()):
        # The bucket index in the high 32 bits makes the ids unique across buckets.
        basket_ids = np.arange(len(baskets.sizes)) + (bucket_index << 32)
        items = baskets.items.take(baskets.item_codes)
        item_lines = pa.table({"basket": np.repeat(basket_ids, baskets.sizes), "item": items})

        # An empty basket gets one line with a null item, so that it still counts toward the total.
        empty_basket_lines = pa.table({"basket": basket_ids[baskets.sizes == 0]})
        lines = pa.concat_tables([item_lines, empty_basket_lines], promote_options="default")
        pq.write_table(lines, f"{output_directory}/{bucket_index}.parquet")

    print("{}")  # This program has no results.


if __name__ == "__main__":
    main(*sys.argv[1:])
