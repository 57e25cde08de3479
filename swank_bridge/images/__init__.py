"""Named images: the connection to each, and the workspace that holds them all."""
