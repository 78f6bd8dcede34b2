"""The stages in front of a search: a Pipeline is a chain, and a FeatureUnion a fork."""
