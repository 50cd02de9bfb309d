"""Numbers on a device: dtypes, storage, strided arrays and kernel launches. No gradients."""
