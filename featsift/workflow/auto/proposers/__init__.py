"""Proposers: each goes from some rows to an order of the free units. None fits the user's model."""
