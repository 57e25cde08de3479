"""How an image comes to exist, and how it ends."""
