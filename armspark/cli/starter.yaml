# Change path, basket and item to fit your log, then run: armspark mine armspark.yaml
# `armspark check armspark.yaml` validates this file. Relative paths start at the working directory.

input:
  path: logs/                   # a file, directory or glob of Parquet, ORC, JSON or CSV, one row per purchase
  basket: order_id              # the column that ties purchases together, or several: [store, receipt]
  item: sku                     # the column of what was bought
  # label: description          # a column of readable names for the items
  # where: "quantity > 0"       # Spark SQL; other rows are ignored
  # window: {column: dt, days: 28}    # only the days that end with --date
  # max_basket_size: 100        # ignore larger baskets, such as wholesale orders
  # segment_by: [region]        # mine each group by itself

itemsets:
  min_support: 1%               # the share of baskets that must hold an itemset; lower finds more
  # max_length: 5               # the most items in an itemset
  # exclude: [CARRIER_BAG]      # items that are not worth a rule

rules:
  min_confidence: 0.5           # of the baskets with a rule's left side, the share that hold its right side
  # max_consequent_length: 1    # one item on the right side
  # min: {lift: 1.2}            # a minimum for any measure
  # drop_redundant: true        # leave out rules that a simpler one matches or beats

output:
  path: out/                    # each run gets a directory here; read the latest with: armspark show out/
  # keep_runs: 30               # delete older runs
  # table: analytics.basket     # also publish basket_rules and basket_itemsets in Spark's catalog

# For `armspark recommend` and `armspark evaluate`. Each input overrides keys of the one above.
# recommend: {input: {path: carts/}, k: 10, output: recs/}
# evaluate: {input: {path: later_logs/}, k: 10, output: scores/}

# auto runs on this machine without Java, unless the job needs Spark or has settings for it.
# engine: auto                  # or embedded, or spark

# Spark's settings. Flags given to spark-submit take precedence.
# spark: {spark.driver.memory: 4g}
