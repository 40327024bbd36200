"""One module per area. Each defines `generate_cases(size, temporary_directory)`."""
