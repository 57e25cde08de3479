"""What the bridge and a runtime say to each other, declared once.

docs/internals/protocol.md is generated from this package, and a test holds both runtimes to it.
"""
