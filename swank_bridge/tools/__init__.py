"""The tools. A file named after a tool holds its arguments, its handler and its text."""
