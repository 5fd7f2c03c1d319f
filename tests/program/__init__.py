"""What is read from a program before it is replayed."""
