"""A search for matrices on which one of our iterations does worse than LAPACK."""
