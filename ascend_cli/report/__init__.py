"""One document model, rendered for the terminal, as HTML and as Markdown. It knows no domain type."""
