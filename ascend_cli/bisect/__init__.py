"""`ascend bisect`: a search over launches. `search.py` decides, and the other modules run, store and show."""
