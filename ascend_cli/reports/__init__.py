"""The HTML report and the Markdown bug report."""
