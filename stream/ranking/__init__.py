"""Answers at bid time: the best ads for a user, within a deadline."""
