"""The public reductions, with dpnp's signatures. docs/numerics.md says what their results mean."""
