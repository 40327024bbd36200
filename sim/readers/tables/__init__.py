"""Format-independent parsing. `table.open_table` is the entry point."""
