"""Stock JAX's operations, made to keep our contract where a call is routed to them."""
