"""What the tests, the demo and the benchmark share: real toolkits, small clients and a way to run them."""
