"""Training the content model."""
