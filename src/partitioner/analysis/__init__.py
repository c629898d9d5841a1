"""Questions around a plan: comparisons, sweeps, the acceleration region and simulation."""
