"""The clinical table: gestational age, outcome and covariates."""
