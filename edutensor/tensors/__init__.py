"""`Tensor`, its options, and the functions that make one."""
