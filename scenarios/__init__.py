"""Built-in scenarios and example protocols."""
