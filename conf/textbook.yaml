# Five baskets, small enough to check by hand. Run it from the top of the checkout.
input:
  path: conf/textbook.csv
  basket: basket
  item: item
itemsets:
  min_count: 2
rules:
  min_confidence: 0.5
output:
  path: out/textbook
