"""What the runner is built from: worker processes, a cluster, and checkpoints."""
