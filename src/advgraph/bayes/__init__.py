"""Bayesian inference: HMC, Bayesian heads, certainty scores and Markov random fields."""
