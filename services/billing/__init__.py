"""Prices, estimates, and holding runs to the balance."""
