"""The run cache: content hashes of the inputs of a run, and records stored by hash."""
