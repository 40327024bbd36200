"""`simpy`, the default engine. It batches wide or dense traffic in compiled code."""
