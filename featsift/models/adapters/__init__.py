"""Fitting a user's estimator, or a boosting library's, on some of the table's columns."""
