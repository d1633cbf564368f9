"""Inference: the change detector, phase classifier, novelty detector and forecaster."""
