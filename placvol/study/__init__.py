"""The stages joined up, over files and folders."""
