"""Corpus, folds, feature cache and generated noise."""
