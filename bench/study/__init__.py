"""The latency study: see docs/latency.md."""
