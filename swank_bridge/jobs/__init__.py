"""Jobs: their states, their numbers, and running them in one image."""
