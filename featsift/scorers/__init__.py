"""From a subset of columns to its fold scores."""
