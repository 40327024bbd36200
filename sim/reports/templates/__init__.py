"""The Jinja templates, stylesheet and script of a report."""
