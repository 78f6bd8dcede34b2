"""The compiled scorer for nearest neighbours."""
