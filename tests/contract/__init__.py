"""One table of operations, and the tests of the contract that each of its rows gets."""
