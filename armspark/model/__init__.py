"""The data structures that mining and recommending share: baskets, the vocabulary and the itemsets."""
