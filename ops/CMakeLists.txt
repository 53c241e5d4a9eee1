# One folder a family of ops.
