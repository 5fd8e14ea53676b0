"""Makes the repository's top-level `adapters/` importable as `harness.adapters`.

A program that runs inside a clone imports `harness` from the clone, whatever is installed. A wheel has the package
`harness/adapters/`, which takes precedence over this module.
"""

from pathlib import Path

__path__ = [str(Path(__file__).resolve().parents[1] / "adapters")]
