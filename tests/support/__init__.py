"""What the tests stand on, above all the four checks of CUDA code that need no GPU."""
