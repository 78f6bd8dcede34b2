"""A small, quick boosted model that stands in for the user's tree ensemble. It only proposes."""
