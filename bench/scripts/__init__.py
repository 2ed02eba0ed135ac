"""Watching a user's script, recovering how it trains, and comparing two of them."""
