"""Speed, as ratios within one run. docs/performance.md has the latest figures."""
