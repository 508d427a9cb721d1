"""One module for each dataset: files in, records out."""
