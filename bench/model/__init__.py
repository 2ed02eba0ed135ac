"""Saved models: their file formats, and prediction from raw rows."""
