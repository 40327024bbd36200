"""Pure functions and data structures for "Improved Collaborative Filtering" and for `vote`."""
