"""What a run keeps on disk. Only this package knows the formats, and only `migrate` the older ones."""
