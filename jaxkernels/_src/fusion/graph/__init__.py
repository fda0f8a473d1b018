"""A StableHLO module as a graph of Python objects."""
