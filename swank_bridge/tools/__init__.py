"""The tools. Each is a module, or a folder if it has helpers, with its name."""
