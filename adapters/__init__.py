"""The built-in adapters, one per wire API. Each is an ordinary plugin, and imports its SDK only when it connects."""
