"""JSON Schema and the reference page, generated from the declarations of scenario keys."""
