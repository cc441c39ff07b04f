"""Policies for the UAV environment."""
