"""Taking a trained model home: prediction by name, and export."""
