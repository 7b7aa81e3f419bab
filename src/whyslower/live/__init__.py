"""Conducts a watched run."""
