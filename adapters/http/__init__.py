"""The HTTP transport that all built-in adapters use.

`HttpTransport` makes one attempt per request. Each adapter configures it with a `VendorConfig`, which has the API's
base URL and the rules for its credentials, and a `VendorSdk`, which sends requests through the vendor's SDK.
"""
