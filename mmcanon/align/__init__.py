"""Straightening a folder of photos, without labels."""
