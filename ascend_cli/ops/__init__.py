"""`ascend ops`: each operator's tier, and a check of its kernel against its fallbacks."""
