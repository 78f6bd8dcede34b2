"""Filters and embedded methods: one score a feature."""

from typing import TYPE_CHECKING

from featsift.rankers.embedded import EMBEDDED
from featsift.registry import Registry

if TYPE_CHECKING:
    from featsift.rankers.protocol import RankMethod

RANKERS: "Registry[RankMethod]" = Registry("ranker", __name__, [*EMBEDDED])
