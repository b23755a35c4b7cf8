# What scripts/demo mines: a month of made-up grocery receipts, in a folder for each day.
input:
  path: demo/log
  basket: order_id
  item: sku
  customer: household
  value: price
  period: {column: dt, by: week}
itemsets:
  min_support: 1%
rules:
  min_confidence: 0.5
  drop_redundant: true
output:
  path: demo/out
  keep_runs: 3
