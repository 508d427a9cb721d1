"""The papers' analyses, as functions from data and trained models to tables."""
