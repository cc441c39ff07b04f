"""What the UAV and HAPS environments share."""
