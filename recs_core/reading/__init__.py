"""From files, frames and built-in datasets to clean rows."""
