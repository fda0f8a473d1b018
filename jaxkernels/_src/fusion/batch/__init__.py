"""Finding the batch, and cutting the graph into regions whose members are independent."""
