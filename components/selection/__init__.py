"""Chooses the model: candidates that fit the budget, their trials, a judge on the target, and halving."""
