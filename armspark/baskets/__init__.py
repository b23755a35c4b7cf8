"""Turn scanned lines into baskets, and count their items."""
