"""QMSim's parameter files and output."""
