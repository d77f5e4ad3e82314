"""The base station's side of a deployment: who is connected, and the Grids that reach them."""
