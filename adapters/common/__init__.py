"""Code shared by the adapters' codecs and splicers. Nothing in this package performs I/O."""
