"""Several views of one placenta, aligned and fused (Zimmer et al., Medical Image Analysis 2023;83:102639)."""
