"""The scikit-learn estimators that users call."""
