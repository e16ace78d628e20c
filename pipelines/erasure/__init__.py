"""Removing users from everything that is stored."""
