"""The stream processors. They are deterministic, and use no broker and no clock."""
