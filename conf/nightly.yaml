# Rules from the last four weeks, every night. Run it with --date, the last day of the data.
input:
  path: hdfs:///sales/order_lines       # a folder for each day: dt=2026-01-30/
  basket: order_id
  item: sku
  window:
    column: dt
    days: 28                            # the job stops if the last of them is far from whole
  max_basket_size: 100                  # one wholesale order can hold more itemsets than all the others
itemsets:
  min_support: 0.1%
  max_length: 5
rules:
  min_confidence: 0.5
  max_consequent_length: 1
  drop_redundant: true
output:
  path: hdfs:///analytics/basket
  table: analytics.basket               # analytics.basket_rules and analytics.basket_itemsets
  keep_runs: 30
