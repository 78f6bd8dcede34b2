"""Searches by tests rather than by the model's score: `evidence`, `fdr` and `all_relevant`."""
