"""What ran on which micro-batch: the plain data that rules read, cut into windows."""
