"""Pure functions and compiled kernels on friend sets. They do no I/O and know no peer."""
