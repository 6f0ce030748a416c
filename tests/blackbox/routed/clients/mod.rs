//! Stock client libraries and tools, unchanged.
