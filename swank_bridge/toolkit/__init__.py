"""What tools are made with: declaring one, waiting for its job, and fitting its reply."""
