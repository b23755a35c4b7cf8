"""Count frequent itemsets exactly: the planner, the two passes of SON, and the passes that follow.

The modules share these terms:

- An *entry* is one frequent item in one segment. Its *rank* is its position in the segment by descending
  support count, from 1.
- The *root* of an itemset is its least frequent item, which has the highest rank.
- A *chunk* is a range of a segment's baskets by key hash. A *slice* is a subset of a segment's roots, with
  the itemsets that have those roots.
- A *search partition* is one slice of one chunk. Its *rows* are its baskets as ascending ranks, each
  truncated after the last root of the slice.
"""
