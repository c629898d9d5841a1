"""The methods for the lowest latency. `docs/latency.md` explains them."""
