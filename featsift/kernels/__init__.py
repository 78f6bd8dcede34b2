"""How featsift compiles: the decorators, vector registers, and small loops that many kernels share."""
