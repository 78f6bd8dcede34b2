"""Compiled scorers that give scikit-learn's fold scores to rounding, and use what a batch shares."""
