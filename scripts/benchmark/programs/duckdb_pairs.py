"""Find the rules of two items with a self-join in DuckDB, and print their count. No tables are written.

Arguments: PATH BASKET_COLUMN ITEM_COLUMN MIN_COUNT MIN_CONFIDENCE
"""

import json
import sys

import duckdb

# The fastest form of this query that we found: it joins on integers, and only the lines of frequent items.
QUERY_TEMPLATE = """
WITH lines AS MATERIALIZED (
    SELECT DISTINCT hash("{basket_column}") AS basket, "{item_column}" AS item
    FROM read_parquet($file_pattern)
), frequent_items AS MATERIALIZED (
    SELECT item, count(*) AS basket_count, (row_number() OVER ())::INTEGER AS item_id
    FROM lines
    GROUP BY item
    HAVING count(*) >= $min_count
), encoded_lines AS MATERIALIZED (
    SELECT basket, item_id
    FROM lines JOIN frequent_items USING (item)
), pairs AS (
    SELECT left_line.item_id AS left_id, right_line.item_id AS right_id, count(*) AS joint_count
    FROM encoded_lines left_line
    JOIN encoded_lines right_line
        ON left_line.basket = right_line.basket AND left_line.item_id < right_line.item_id
    GROUP BY ALL
    HAVING count(*) >= $min_count
)
SELECT count(*) FILTER (joint_count >= $min_confidence * left_item.basket_count)
     + count(*) FILTER (joint_count >= $min_confidence * right_item.basket_count)
FROM pairs
JOIN frequent_items left_item ON left_id = left_item.item_id
JOIN frequent_items right_item ON right_id = right_item.item_id
"""


def main(path: str, basket_column: str, item_column: str, min_count: str, min_confidence: str) -> None:
    query = QUERY_TEMPLATE.format(basket_column=basket_column, item_column=item_column)
    parameters = {
        "file_pattern": f"{path}/**/*.parquet",
        "min_count": int(min_count),
        "min_confidence": float(min_confidence),
    }
    rows = duckdb.execute(query, parameters).fetchall()
    print(json.dumps({"rules": rows[0][0]}))


if __name__ == "__main__":
    main(*sys.argv[1:])
