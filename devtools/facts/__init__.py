"""Makes the tables in src/cuda/facts from NVIDIA's real toolkits. They hold names and numbers, and none of its text."""
