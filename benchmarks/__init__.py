"""The figures of docs/internals/performance.md: `python -m benchmarks`."""
