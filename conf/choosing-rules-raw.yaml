# Where docs/choosing-rules.md starts: every strong rule of UCI Online Retail, from CSV files in online-retail/.
input:
  path: online-retail
  basket: InvoiceNo
  item: StockCode
  label: Description
  where: Quantity > 0 and InvoiceNo not like 'C%'  # C marks a cancellation
itemsets:
  min_support: 0.5%
rules:
  min_confidence: 0.5
output:
  path: out/online-retail
