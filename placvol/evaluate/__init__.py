"""Agreement between masks, and between measurements."""
