"""What the networks over cells share: their batches, their pooling and head, and their training."""
