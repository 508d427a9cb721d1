"""What a model is: its settings, the shared module, its event-by-event stream, and how it is found by name."""
