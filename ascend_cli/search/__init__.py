"""`ascend bisect`: a search over launches. `logic` decides; the other modules run, store and show."""
