"""Many runs from one config: a grid of cells, their results, and a table and plot of them."""
