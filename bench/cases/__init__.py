"""Resolve a user's request into a plan of cases."""
