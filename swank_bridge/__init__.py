"""An MCP server that lets an AI agent work in a live Lisp image, beside a person in SLIME."""

__version__ = "0.1.0"
