"""What happens to a message between two peers: delay, loss, NAT and partitions."""
