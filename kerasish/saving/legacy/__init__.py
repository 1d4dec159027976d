"""All that we know of older formats, as upgrades to today's. Layers and optimizers know nothing of it."""
