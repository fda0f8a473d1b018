"""Making a primitive from a target: its lowering, derivatives and place under `enable()`."""
