"""Runs a search: the evaluator, the journal, the stages and the two back ends."""
