"""A bundle of any task as one Triton model: the code that Triton runs, its client, and its loader."""
