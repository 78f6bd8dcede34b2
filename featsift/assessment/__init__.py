"""Honest scores: from splits of the rows to predictions by row, and from those to scores and intervals."""
