"""The knowledge base: releases, known faults, log signatures and their wording, all as data."""
