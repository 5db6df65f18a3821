"""Networks as oracles: their architectures, and their training by Lightning."""
