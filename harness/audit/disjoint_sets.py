"""A union-find structure, with which the audit merges histories into conversations."""

from collections.abc import Hashable
from typing import Generic, TypeVar

NodeT = TypeVar("NodeT", bound=Hashable)


class DisjointSets(Generic[NodeT]):
    """Partitions nodes into sets. A node that has not been merged is in a set of its own."""

    def __init__(self) -> None:
        self._parents: dict[NodeT, NodeT] = {}

    def find_root(self, node: NodeT) -> NodeT:
        """Return the representative of the set that contains `node`, with path compression."""
        while (parent := self._parents.get(node, node)) != node:
            self._parents[node] = self._parents.get(parent, parent)
            node = parent
        return node

    def merge_sets(self, child: NodeT, parent: NodeT) -> None:
        """Merge the set of `child` into that of `parent`, which keeps its representative."""
        self._parents[self.find_root(child)] = self.find_root(parent)
