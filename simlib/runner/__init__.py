"""Settings, scenarios, and the jobs that the workflow runs."""
