# Where docs/choosing-rules.md ends: for each product, the basket that best leads to it.
input:
  path: online-retail
  basket: InvoiceNo
  item: StockCode
  label: Description
  where: Quantity > 0 and InvoiceNo not like 'C%'  # C marks a cancellation
  customer: CustomerID
  value: {expr: Quantity * UnitPrice}
  period: {column: InvoiceDate, by: quarter}
  max_basket_size: 100
itemsets:
  min_support: 0.5%
  min_customers: 100
  exclude: [DOT, POST]  # postage
rules:
  min_confidence: 0.5
  max_consequent_length: 1
  min: {adjusted_lift: 5, improvement: 0.1}
  top: {k: 1, by: excess_value, per: consequent}
output:
  path: out/online-retail
