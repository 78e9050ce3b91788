"""Finite Markov decision processes, held sparse, and their exact solution."""
