"""The person who shares an image: their consent, what they are shown, and their debuggers."""
