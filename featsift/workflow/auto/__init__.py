"""The default: propose, cross-fit, choose. docs/default.md describes it."""
