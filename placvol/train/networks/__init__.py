"""The networks that placvol trains."""
