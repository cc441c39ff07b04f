"""Policies and learners for channel allocation."""
