"""Money: prices, usage, costs and the balance."""
