"""What a model costs: latency and memory, on named hardware."""
