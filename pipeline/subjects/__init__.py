"""What computes an operation: work to put on a stream."""
