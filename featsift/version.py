"""The release, apart from the package's root, which names the public classes."""

__version__ = "0.2.0"
