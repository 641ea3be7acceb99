"""The content model: which of an ad's keywords attract a user, and which of its words matter."""
