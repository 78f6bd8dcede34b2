"""Statistics that several methods share: fits, the penalised path, tests, permutation nulls, intervals."""
