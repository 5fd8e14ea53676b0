"""Token prices, request costs, and the cost model for cache decisions."""
