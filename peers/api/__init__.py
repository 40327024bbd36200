"""The interfaces that peer programs and attacks are written against."""
