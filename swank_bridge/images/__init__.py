"""Named images, their jobs, and what is remembered about them."""
